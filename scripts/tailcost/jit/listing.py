# SPDX-License-Identifier: GPL-2.0
"""A program as text in which nothing depends on where the code or the kernel was loaded."""

import itertools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tailcost.jit import arm64_listing, row, x86_listing
from tailcost.jit.row import HOLE, Row
from tailcost.results.graph import Code, Function, Graph, Site

# For each architecture, what lists a function and gives the instructions of one site their jobs.
DECODERS: dict[str, Callable[[Function, Site | None], list[Row]]] = {
    "x86_64": x86_listing.function_rows,
    "aarch64": arm64_listing.function_rows,
}
TAIL_ENTRY = "tail_entry"
LONGEST_BODY = 60  # lines that have no part in a tail call
MOST_FUNCTIONS = 3


@dataclass(frozen=True)
class Line:
    text: str
    job: str = ""


def in_order_of_interest(graph: Graph) -> list[int]:
    """The graph's programs. One from the middle of a chain shows most: it is called, and calls."""
    called = {program for array in graph.arrays for program in array.slots.values()}
    calling = {site.program for site in graph.sites if site.end and site.program < 3}

    def rank(number: int) -> tuple[bool, ...]:
        alone = len(graph.programs[number].functions) == 1
        return bool(calling) and number not in calling, number not in called, alone

    return sorted(range(len(graph.programs)), key=rank)


def _tail_entry(graph: Graph, sites: Sequence[Site]) -> int | None:
    """The offset at which a tail call enters a program, if one of these sites shows it."""
    mains = [program.functions[0] for program in graph.programs]
    for site in sites:
        if site.entry is not None:
            return site.entry
        for main in mains:
            if site.destination and main.start <= site.destination < main.end:
                return site.destination - main.start
    return None


class _Labels:
    """Names for the addresses in one program."""

    def __init__(self, graph: Graph, functions: Sequence[Function], tail_entry: int | None) -> None:
        self.names = {thunk.start: thunk.name for thunk in graph.thunks}
        self.names |= {each.start: f"function{n}" for n, each in enumerate(functions) if n}
        if tail_entry is not None:
            for program in (each for each in graph.programs if each.functions[0].addr):
                self.names[program.functions[0].start + tail_entry] = f"next.{TAIL_ENTRY}"
            self.names[functions[0].start + tail_entry] = TAIL_ENTRY
        # <map> is the first prog array, or in a program without one the first map.
        arrays = {array.id for array in graph.arrays}
        references = [reference for each in functions for reference in each.references]
        references.sort(key=lambda each: each.map not in arrays)
        maps = (each.address for each in references if each.kind in {"map", "value"})
        self.others = dict.fromkeys(itertools.islice(maps, 1), "<map>")

    def add_local(self, rows: Sequence[Row], prefix: str) -> None:
        targets = {each.target for each in rows} - self.names.keys()
        places = (each.address for each in rows if each.address in targets)
        self.names |= {address: f"{prefix}{n}" for n, address in enumerate(places, 1)}

    def _name(self, address: int, source: Row, within: Code) -> str:
        if address in self.names:
            return self.names[address]
        if source.is_branch and address in range(within.start, within.end):
            return f".{address - source.address:+}"
        return self.others.setdefault(address, f"<kernel {len(self.others)}>")

    def lines(self, code: Code, rows: Sequence[Row]) -> list[Line]:
        lines = []
        for each in rows:
            if each.address in self.names:
                lines.append(Line(f"{self.names[each.address]}:"))
            text = each.text
            for address in each.addresses:
                text = text.replace(HOLE, self._name(address, each, code), 1)
            lines.append(Line(f"  {text}", each.job))
        return lines


def _rows(graph: Graph, function: Function, site: Site | None, entry: int | None) -> list[Row]:
    """Add the jobs that are the same everywhere: those before the body, and after the site."""
    rows = []
    for each in DECODERS[graph.arch](function, site):
        offset, job = each.address - function.start, each.job
        if offset < function.prologue_end:
            job = row.CALLEES_PROLOGUE if entry is not None and offset >= entry else row.PROLOGUE
        elif site and offset >= site.miss:
            job = row.NO_CALL
        rows.append(each._replace(job=job))
    return rows


def _thunk_lines(graph: Graph, labels: _Labels, jumps: Sequence[Row]) -> list[Line]:
    """The thunks that these jumps lead to, and those that they lead to in turn."""
    unseen = {thunk.start: thunk for thunk in graph.thunks}
    pending, lines = list(jumps), []
    while pending:
        thunk = unseen.pop(pending.pop(0).target or 0, None)
        if thunk and thunk.code:
            body = x86_listing.thunk_rows(thunk)  # no other architecture has thunks
            labels.add_local(body, ".T")
            lines += labels.lines(thunk, body)
            pending += body
        elif thunk:
            lines += [Line(f"{thunk.name}:"), Line("  ; its bytes could not be read")]
    return lines


def _left_out(lines: list[Line]) -> Line:
    """One line in place of many. Its checksum makes a change among them show in a diff."""
    checksum = zlib.crc32("\n".join(line.text for line in lines).encode())
    return Line(f"  ; {len(lines)} more lines, crc {checksum:08x}")


def _shortened(lines: list[Line]) -> list[Line]:
    kept = []
    for is_body, group in itertools.groupby(lines, lambda line: line.job in {"", row.NO_CALL}):
        part = list(group)
        if is_body and len(part) > LONGEST_BODY:
            part = [*part[:4], _left_out(part[4:-8]), *part[-8:]]
        kept += part
    return kept


def listing(graph: Graph | None, program: int | None = None) -> list[Line]:
    """List the program that shows most, unless another is named. Empty if there is no code."""
    if not graph or not graph.has_code or graph.arch not in DECODERS:
        return []
    number = in_order_of_interest(graph)[0] if program is None else program
    own = graph.programs[number].functions
    sites = [site for site in graph.sites if site.program == number and site.end]
    entry = _tail_entry(graph, sites)
    labels = _Labels(graph, own, entry)
    functions, in_calls = [], []
    for index, function in enumerate(own):
        site = next((site for site in sites if site.function == index), None)
        rows = _rows(graph, function, site, None if index else entry)  # no call enters a subprogram
        if site:
            labels.names[function.start + site.miss] = "out"
        labels.add_local(rows, ".L")
        in_calls += [each for each in rows if each.job == row.JUMP]
        size = Line(f"  ; {len(function.code) // 2} bytes")
        functions.append([*_shortened(labels.lines(function, rows)), size])
    lines = [line for function in functions[:MOST_FUNCTIONS] for line in function]
    if rest := [line for function in functions[MOST_FUNCTIONS:] for line in function]:
        lines.append(_left_out(rest))
    return lines + _thunk_lines(graph, labels, in_calls)


def why_missing(graph: Graph | None) -> str:
    if not graph:
        return "its test did not run"
    if graph.jump == "interpreted":
        return "the programs were interpreted"
    return graph.reason or "the graph is empty"
