# SPDX-License-Identifier: GPL-2.0
"""An audit for a terminal: a summary, the findings as a compiler prints them, and the sites."""

from collections import Counter

from tailcost import output
from tailcost.audit import calls, findings, paths
from tailcost.audit.audits import Audit
from tailcost.audit.calls import Call
from tailcost.audit.findings import Finding, Place, abridged
from tailcost.audit.unit import Filling

MAX_ROWS = 500
_STATES = {calls.EMPTY: "(empty)", calls.UNKNOWN: "?", calls.PAST_THE_END: "(past the end)"}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def headline(audit: Audit) -> str:
    programs = _counted(len(audit.unit.graph.programs), "program")
    if not audit.calls:
        return f"no tail calls in {programs}"
    jumps = Counter(call.site.jump for call in audit.calls)
    kinds = ", ".join(f"{count} {jump}" for jump, count in sorted(jumps.items()))
    return f"{_counted(len(audit.calls), 'tail call')} in {programs}: {kinds}"


def _longest_path(audit: Audit) -> str:
    shape = audit.paths
    if not shape.longest and shape.is_open:
        return "longest path: unknown"
    bound = "at least " if shape.is_open or shape.cycles else ""
    text = f"longest path: {bound}{len(shape.longest)} of {paths.LIMIT} tail calls"
    if (price := audit.estimate(*(hop.call for hop in shape.longest))) is not None:
        text += f", {price:.1f} ns (estimate)"
    return f"{text}: {findings.route(audit.unit, shape.longest)}" if shape.longest else text


def summary(audit: Audit) -> list[str]:
    if not audit.calls:
        return []
    unit, lines = audit.unit, []
    for array in unit.graph.arrays:
        filling = unit.fillings[array.id]
        size = unit.maps[array.id].max_entries or "?"
        state = f"{len(array.slots)} of {size} slots filled"
        if filling is Filling.UNKNOWN:
            state = f"the file does not say what its {size} slots hold"
        elif filling is not Filling.KERNEL:
            state += f", going by {filling.value}"
        lines.append(f"{unit.map_name(array.id)}: {state}")
    lines.append(_longest_path(audit))
    if audit.prices:
        lines.append(f"estimates: {audit.prices.basis}")
    return lines


def where(audit: Audit, place: Place) -> str:
    if place.line and place.line.line:
        return f"{place.line.file}:{place.line.line}"
    return f"{audit.unit.name}:{place.function}+{place.offset}"


def as_line(audit: Audit, finding: Finding) -> str:
    return f"{where(audit, finding.place)}: {finding.severity}: {finding.text} [{finding.kind}]"


def _targets(audit: Audit, call: Call) -> str:
    names = (
        _STATES[slot.state] if slot.program is None else audit.unit.program_name(slot.program)
        for slot in call.slots
    )
    return abridged(dict.fromkeys(names), " ") or ("?" if call.is_open else "")


def site_table(audit: Audit) -> tuple[list[str], list[list[str]]]:
    headings = ["program", "site", "map", "keys", "jump", "targets"]
    if audit.prices:
        headings.insert(-1, ">ns, estimate")
    rows = []
    for call in audit.calls[:MAX_ROWS]:
        site = call.site
        place = f"{site.function}+{site.offset}"
        if call.line and call.line.line:
            place = f"{call.line.file.rpartition('/')[2]}:{call.line.line}"
            place += f" in {site.function}" if call.function else ""
        row = [site.program, place, site.map or "?", abridged(site.keys, " ") or "?", site.jump]
        if audit.prices:
            price = audit.estimate(call)
            row.append("" if price is None else output.number(price))
        rows.append([*row, _targets(audit, call)])
    return headings, rows


def left_out(audit: Audit) -> str:
    more = len(audit.calls) - MAX_ROWS
    return f"{more} more sites are in --csv and --json." if more > 0 else ""


def print_audit(audit: Audit) -> None:
    output.line(f"{audit.unit.name}: {headline(audit)}")
    for text in summary(audit):
        output.line(f"  {text}")
    if audit.findings:
        output.line()
    told = set()
    for finding in audit.findings:
        output.line(as_line(audit, finding))
        if finding.remedy not in told:
            told.add(finding.remedy)
            output.line(f"    {finding.remedy}")
    if audit.calls:
        output.line()
        output.table(*site_table(audit), indent="  ")
    if more := left_out(audit):
        output.line(f"  {more}")
