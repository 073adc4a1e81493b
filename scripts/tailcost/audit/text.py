# SPDX-License-Identifier: GPL-2.0
"""An audit for a terminal: a summary, the findings as a compiler prints them, and the sites."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from tailcost import output, snapshot
from tailcost.audit import calls, findings, paths
from tailcost.audit.audits import Audit
from tailcost.audit.baseline import AuditDiff
from tailcost.audit.calls import Call
from tailcost.audit.findings import Finding, Place, abridged, place_of
from tailcost.audit.sections import Traits
from tailcost.audit.unit import Filling, Unit

MAX_ROWS = 500
_STATES = {calls.EMPTY: "(empty)", calls.UNKNOWN: "?", calls.PAST_THE_END: "(past the end)"}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def headline(audit: Audit) -> str:
    programs = _counted(len(audit.unit.graph.programs), "program")
    if not audit.calls:
        return f"no tail calls in {programs}"
    jumps = Counter(call.jump for call in audit.calls)
    kinds = ", ".join(f"{count} {jump}" for jump, count in sorted(jumps.items()))
    return f"{_counted(len(audit.calls), 'tail call')} in {programs}: {kinds}"


def _longest_path(audit: Audit) -> str:
    shape = audit.paths
    if shape.most_calls is None:
        return "longest path: unknown"
    is_all_known = shape.is_longest_proved and not (shape.is_open or shape.is_guessed)
    bound = "" if is_all_known else "at least "
    text = f"longest path: {bound}{shape.most_calls} of {paths.LIMIT} tail calls"
    if shape.cycles:
        text += " without going round a cycle"
    if (price := audit.longest_estimate) is not None:
        text += f", {price:.1f} ns (estimate)"
    return f"{text}: {findings.spell_route(audit.unit, shape.longest)}" if shape.longest else text


def _spell_traits(traits: Traits) -> str:
    attach_type = "unknown" if traits.attach_type is None else traits.attach_type or "none"
    flags = ["frags"] * bool(traits.has_frags) + ["sleepable"] * bool(traits.is_sleepable)
    return ", ".join(filter(None, (traits.type, f"attach type {attach_type}", traits.hook, *flags)))


def _loaded_for(unit: Unit) -> Iterator[str]:
    """Say what loaded programs were loaded for, which decides what may join their arrays."""
    groups = defaultdict(list)
    for program, traits in enumerate(unit.traits):
        groups[traits].append(unit.program_name(program))
    for traits, names in groups.items():
        yield f"{_spell_traits(traits)}: {abridged(names)}"


def summary(audit: Audit) -> list[str]:
    if not audit.calls:
        return []
    unit, lines = audit.unit, []
    for array in unit.graph.arrays:
        filling = unit.fillings[array.id]
        size = unit.maps[array.id].max_entries or "?"
        state = f"{len(array.slots) + len(unit.foreign_slots[array.id])} of {size} slots filled"
        if filling is Filling.UNKNOWN:
            state = f"the file does not say what its {size} slots hold"
        elif filling is not Filling.KERNEL:
            state += f", going by {filling.value}"
        lines.append(f"{unit.map_name(array.id)}: {state}")
    if unit.graph.test == snapshot.TEST:
        lines += _loaded_for(unit)
    lines.append(_longest_path(audit))
    if audit.prices:
        lines.append(f"estimates: {audit.prices.basis}")
    return lines


def where(audit: Audit, place: Place) -> str:
    if line := audit.line(place):
        return f"{line.file}:{line.line}"
    function = audit.unit.function_name(place.program, place.function)
    return f"{audit.unit.name}:{function}+{place.offset}"


def program_label(unit: Unit, program: int) -> str:
    """Name a program, with its id if it is loaded: names need not be unique there."""
    own = unit.graph.programs[program]
    return f"{own.name} (id {own.id})" if unit.graph.test == snapshot.TEST else own.name


def as_line(audit: Audit, finding: Finding) -> str:
    """Spell a finding as a compiler would. It names its program, unless its text does."""
    text, label = finding.text, program_label(audit.unit, finding.place.program)
    if label not in re.split("[ ,:]", text):
        text = f"in {label}: {text}"
    return f"{where(audit, finding.place)}: {finding.severity}: {text} [{finding.kind}]"


def _targets(audit: Audit, call: Call) -> str:
    states = (_STATES[slot.state] for slot in call.slots if slot.state != calls.FILLED)
    names = dict.fromkeys([*call.target_names(audit.unit), *states])
    return abridged(names, " ") or ("?" if call.is_open else "")


def site_table(audit: Audit) -> tuple[list[str], list[list[str]]]:
    headings = ["program", "site", "map", "keys", "jump", "targets"]
    if audit.prices:
        headings.insert(-1, ">ns, estimate")
    rows = []
    for call in audit.calls[:MAX_ROWS]:
        unit, found = audit.unit, call.prediction
        function = unit.function_name(call.program, call.function)
        place = f"{function}+{call.offset}"
        if line := audit.line(place_of(call)):
            place = f"{line.file.rpartition('/')[2]}:{line.line}"
            place += f" in {function}" if call.function else ""
        maps, keys = unit.map_names(found.maps) or "?", abridged(found.keys, " ") or "?"
        row = [unit.program_name(call.program), place, maps, keys, call.jump]
        if audit.prices:
            price = audit.estimate(call)
            row.append("" if price is None else output.number(price))
        rows.append([*row, _targets(audit, call)])
    return headings, rows


def left_out(audit: Audit) -> str:
    more = len(audit.calls) - MAX_ROWS
    return f"{more} more sites are in --csv and --json." if more > 0 else ""


def comparison(found: AuditDiff) -> Iterator[str]:
    """Say whether an audit is worse than its baseline, and then only what got worse."""
    old, new, regressions = found
    verdict = f"worse in {_counted(len(regressions), 'way')}" if regressions else "no worse"
    yield f"{new.object}: {verdict} than {old.object}"
    told = {""}
    for regression in regressions:
        yield f"{regression.where}: {regression.text}"
        if regression.remedy not in told:
            told.add(regression.remedy)
            yield f"    {regression.remedy}"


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
