# SPDX-License-Identifier: GPL-2.0
"""Finds the line of the user's own that makes each tail call.

BTF gives the line of the call instruction, which is often in a wrapper: libbpf's
bpf_tail_call_static(), or one of the project's. The line to show is the one that calls the wrapper.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from tailcost.audit.calls import Call
from tailcost.audit.code import Body, Instruction
from tailcost.audit.unit import Unit
from tailcost.results.graph import SourceLine

_WRAPPER_NAME = re.compile(r"tail_?call", re.IGNORECASE)


class _Candidate(NamedTuple):
    line: SourceLine
    is_wrapper: bool

    @property
    def text(self) -> tuple[str, int]:
        return self.line.file, self.line.line


def _is_header(line: SourceLine) -> bool:
    return line.file.endswith(".h")


def is_wrapper_header(line: SourceLine) -> bool:
    name = line.file.rpartition("/")[2]
    is_library = name == "bpf_helpers.h" or line.file.startswith("/usr/include/")
    return is_library or (_is_header(line) and bool(_WRAPPER_NAME.search(name)))


def _from_btf(body: Body, offset: int) -> list[_Candidate]:
    """Without DWARF, the last line of each file that leads to a site stands in for a caller."""
    candidates = []
    for _, lines in groupby(body.lines_before(offset), lambda line: line.file):
        line = next(lines)
        candidates.append(_Candidate(line, is_wrapper_header(line)))
        if not _is_header(line):
            break
    return candidates


def _candidates(unit: Unit, sites: Sequence[Instruction]) -> dict[Instruction, list[_Candidate]]:
    """Return the lines that may be shown for each site, from the innermost on."""
    own = {(body, offset): body.line(offset) for body, offset in sites}
    known = [line for line in own.values() if line]
    # DWARF is slow to read, and adds nothing if each site has a line of its own in a C file.
    is_plain = len({(line.file, line.line) for line in known if not _is_header(line)}) == len(known)
    if is_plain or (chains := unit.read_inlinings(sites)) is None:
        return {site: _from_btf(*site) for site in sites}
    found = {}
    for site, chain in chains.items():
        lines = [own[site], *(SourceLine(0, each.file, each.line) for each in chain)]
        functions = [*(each.function for each in chain), ""]  # that hold these lines
        found[site] = [
            _Candidate(line, is_wrapper_header(line) or bool(_WRAPPER_NAME.search(function)))
            for line, function in zip(lines, functions, strict=True)
            if line and line.line
        ]
    return found


def _is_in_wrapper(sites: Sequence[Instruction], calls: Mapping[Instruction, Call]) -> bool:
    """Whether the line that these sites share is in a wrapper, whatever its name.

    It is if it serves different keys, or one function's direct calls again and again. An indirect
    site with the same keys everywhere stays at its line, since that is where to mend it.
    """
    found = [calls[site].prediction for site in sites]
    is_repeated = len({body for body, _ in sites}) < len(sites)
    return len({(each.maps, each.keys) for each in found}) > 1 or (
        is_repeated and found[0].has_one_slot
    )


def _leave_wrappers(
    candidates: dict[Instruction, list[_Candidate]], calls: Mapping[Instruction, Call]
) -> bool:
    """Step outward from each wrapper's line if that tells its sites apart. True if any moved."""
    groups = defaultdict(list)
    for site, own in candidates.items():
        groups[own[0].text].append(site)
    has_moved = False
    for sites in groups.values():
        callers = {tuple(each.text for each in candidates[site]) for site in sites}
        if len(callers) > 1 and _is_in_wrapper(sites, calls):
            for site in sites:
                has_moved |= len(candidates[site]) > 1
                candidates[site] = candidates[site][1:] or candidates[site]
    return has_moved


def find(unit: Unit, calls: Sequence[Call]) -> dict[Instruction, SourceLine]:
    sites = {(unit.bodies[call.program][call.function], call.offset): call for call in calls}
    candidates = {
        site: [each for each in own if not each.is_wrapper] or own[-1:]
        for site, own in _candidates(unit, list(sites)).items()
        if own
    }
    while _leave_wrappers(candidates, sites):
        pass
    return {site: own[0].line for site, own in candidates.items()}
