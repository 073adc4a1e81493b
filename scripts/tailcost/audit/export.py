# SPDX-License-Identifier: GPL-2.0
"""Audits as CSV, JSON and DOT. docs/audit.md describes the fields, which are stable."""

import json
from collections.abc import Sequence
from typing import Any

from tailcost import diagram, output
from tailcost.audit import drawing, paths
from tailcost.audit.audits import Audit
from tailcost.audit.baseline import AuditDiff
from tailcost.audit.calls import Call, Slot
from tailcost.audit.findings import Finding, Place, place_of
from tailcost.audit.unit import Unit

JSON_FORMAT = 1
COLUMNS = (
    *("object", "program", "function", "line", "map", "keys", "jump", "why", "targets"),
    *("file", "offset", "slots", "remedy", "estimate_ns", "id"),
)


def _place(audit: Audit, place: Place) -> dict[str, Any]:
    unit, line = audit.unit, audit.line(place)
    return {
        "program": unit.program_name(place.program),
        "id": unit.graph.programs[place.program].id or None,
        "function": unit.function_name(place.program, place.function),
        "offset": place.offset,
        "file": line and line.file,
        "line": line and line.line,
    }


def _slot(unit: Unit, slot: Slot) -> dict[str, Any]:
    program = None if slot.program is None else unit.program_name(slot.program)
    return {
        "map": unit.map_name(slot.array),
        "key": slot.key,
        "state": slot.state,
        "program": program,
    }


def _site(audit: Audit, call: Call) -> dict[str, Any]:
    found, unit = call.prediction, audit.unit
    return {
        **_place(audit, place_of(call)),
        "map": unit.map_names(found.maps),
        "keys": list(found.keys),
        "jump": found.jump,
        "why": found.why,
        "remedy": found.cause.value,
        "targets": call.target_names(unit),
        "slots": [_slot(unit, slot) for slot in call.slots],
        "estimate_ns": audit.estimate(call),
    }


def _row(audit: Audit, call: Call) -> list[output.Cell]:
    slots = [f"{'any' if slot.key is None else slot.key}:{slot.state}" for slot in call.slots]
    site: dict[str, Any] = _site(audit, call) | {"object": audit.unit.name, "slots": slots}
    cells = (site[column] for column in COLUMNS)
    return [" ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in cells]


def print_csv(audits: Sequence[Audit]) -> None:
    output.write_csv([COLUMNS])
    output.write_csv(_row(audit, call) for audit in audits for call in audit.calls)


def _finding(audit: Audit, finding: Finding) -> dict[str, Any]:
    return {
        "severity": finding.severity,
        "kind": finding.kind,
        "rule": finding.rule,
        **_place(audit, finding.place),
        "text": finding.text,
        "remedy": finding.remedy,
    }


def fields(audit: Audit) -> dict[str, Any]:
    """Return an audit as its JSON has it."""
    unit, shape = audit.unit, audit.paths

    def named(programs: Sequence[int]) -> list[str]:
        return list(map(unit.program_name, programs))

    return {
        "object": unit.name,
        "kernel": unit.kernel,
        "programs": [
            {
                "name": program.name,
                "type": program.prog_type or None,
                "id": program.id or None,
                "attach_type": traits.attach_type,
                "hook": traits.hook or None,
            }
            for program, traits in zip(unit.graph.programs, unit.traits, strict=True)
        ],
        "arrays": [
            {
                "name": unit.map_name(array.id),
                "max_entries": unit.maps[array.id].max_entries or None,
                "filled_by": unit.fillings[array.id].value,
                "slots": {key: unit.program_name(held) for key, held in array.slots.items()},
            }
            for array in unit.graph.arrays
        ],
        "sites": [_site(audit, call) for call in audit.calls],
        "entries": named(shape.entries),
        "longest_path": {
            "calls": shape.most_calls,
            "exact": shape.is_exact,
            "search_finished": shape.is_longest_proved,
            "programs": named(paths.programs_on(shape.longest)),
            "estimate_ns": audit.longest_estimate,
        },
        "cycles": list(map(named, shape.cycles)),
        "unreached": named(shape.unreached),
        "findings": [_finding(audit, each) for each in audit.findings],
        "estimate_basis": audit.prices and audit.prices.basis,
    }


def print_json(audits: Sequence[Audit], comparisons: Sequence[AuditDiff | None]) -> None:
    listed = list(map(fields, audits))
    for each, comparison in zip(listed, comparisons, strict=True):
        if comparison:
            each["baseline"] = comparison.old.object
            each["worse"] = [regression._asdict() for regression in comparison.regressions]
    print(json.dumps({"format": JSON_FORMAT, "audits": listed}, indent=1))


def print_slots(audits: Sequence[Audit]) -> None:
    """Print the filled slots as --slot @FILE reads them."""
    for unit in (audit.unit for audit in audits):
        output.line(f"# {unit.name}")
        for array in unit.graph.arrays:
            for key, program in sorted(array.slots.items()):
                output.line(f"{unit.map_name(array.id)}:{key}={unit.program_name(program)}")


def print_dot(audits: Sequence[Audit]) -> None:
    print(diagram.as_dot([drawing.of_audit(audit) for audit in audits]))
