# SPDX-License-Identifier: GPL-2.0
"""A profile as JSON and CSV. docs/profile.md describes the fields, which are stable."""

import json
from typing import Any

from tailcost import output
from tailcost.profile import text
from tailcost.profile.usage import Chain, Miss, SiteName, Stage, Time, Usage

JSON_FORMAT = 1
COLUMNS = (
    *("kind", "chain", "program", "id", "prog_type", "cpu_seconds", "share", "share_low"),
    *("share_high", "helper_seconds", "tail_call_seconds", "indirect_seconds", "samples"),
    *("unseen", "function", "insn", "file", "line", "map", "key", "why", "count", "at_most"),
    *("watched_seconds", "source"),
)


def _time(time: Time, *, is_known: bool) -> dict[str, Any]:
    """Time that could not be seen is null, and never 0."""
    seconds = {
        "cpu_seconds": time.total,
        "helper_seconds": time.helpers,
        "tail_call_seconds": time.tail_calls,
        "indirect_seconds": time.indirect,
    }
    known = {name: round(value, 6) if is_known else None for name, value in seconds.items()}
    return known | {"samples": time.samples}


def _program(stage: Stage, chain: Chain) -> dict[str, Any]:
    share, (low, high) = chain.share(stage) or (None, (None, None))
    is_known = stage.is_seen and not chain.unseen
    return {
        "name": stage.name,
        "id": stage.id,
        "prog_type": stage.prog_type,
        "chain": chain.name,
        **_time(stage.time, is_known=is_known),
        "share": share,
        "share_low": low,
        "share_high": high,
        "unseen": None if is_known else stage.unseen or chain.unseen,
        "depths": dict(sorted(stage.depths.items())),
        "lines": [
            {"file": file, "line": line, "cpu_seconds": round(seconds, 6)}
            for file, line, seconds in text.hottest_lines(stage)
        ],
    }


def _chain(chain: Chain) -> dict[str, Any]:
    return {
        "name": chain.name,
        "programs": [stage.name for stage in chain.stages],
        **_time(chain.time, is_known=not chain.unseen),
        "idle": chain.is_idle,
        "deepest": chain.deepest,
    }


def _place(site: SiteName) -> dict[str, Any]:
    return {
        "program": site.stage.name,
        "id": site.stage.id,
        "function": site.function,
        "insn": site.insn,
        "file": site.line and site.line.file,
        "line": site.line and site.line.line,
    }


def _miss(miss: Miss, usage: Usage) -> dict[str, Any]:
    return _place(miss.site) | {
        "map": miss.map,
        "key": miss.key,
        "why": miss.why,
        "count": miss.count,
        "at_most": miss.at_most or None,
        "watched_seconds": round(usage.watched(miss), 6),
    }


def print_json(usage: Usage) -> None:
    document = {
        "format": JSON_FORMAT,
        "source": "sampled",
        "summary": text.headline(usage),
        "profiles": usage.profiles,
        "seconds": usage.seconds,
        "events": sorted(usage.events),
        "emulated": usage.is_emulated,
        "chains": list(map(_chain, usage.chains)),
        "programs": [_program(stage, chain) for chain in usage.chains for stage in chain.stages],
        "misses": [_miss(miss, usage) for miss in usage.worst_misses],
        "sites": [
            _place(site) | {"watched_seconds": round(each.least, 6), "let_go": each.let_go}
            for site, each in usage.coverage.items()
        ],
        "notes": list(usage.notes),
    }
    print(json.dumps(document, indent=1))


def print_csv(usage: Usage) -> None:
    rows = [
        _program(stage, chain) | {"kind": "program", "program": stage.name}
        for chain in usage.chains
        for stage in chain.stages
    ]
    rows += [_miss(miss, usage) | {"kind": "miss"} for miss in usage.worst_misses]
    cells = ([(row | {"source": "sampled"}).get(name) for name in COLUMNS] for row in rows)
    output.write_csv([COLUMNS, *cells])
