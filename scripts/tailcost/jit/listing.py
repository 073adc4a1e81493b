# SPDX-License-Identifier: GPL-2.0
"""A program as text in which nothing depends on where the code or the kernel was loaded."""

import itertools
import re
import zlib
from dataclasses import dataclass

from tailcost.jit import x86
from tailcost.jit.hop import Hop, in_order_of_interest
from tailcost.jit.x86 import Insn
from tailcost.results.format1 import Capture, as_graph
from tailcost.results.graph import Code, Graph

TAIL_ENTRY = "tail_entry"
LONGEST_BODY = 60  # lines that have no part in a tail call
MOST_FUNCTIONS = 3
KERNEL_ADDRESS = re.compile(r"0xff[0-9a-f]{14}\b|(?<=rip) [-+] \w+")


@dataclass(frozen=True)
class Line:
    text: str
    job: str = ""


class _Labels:
    def __init__(self, graph: Graph, hops: list[Hop]) -> None:
        self.names = {thunk.start: thunk.name for thunk in graph.thunks}
        self.others: dict[str, str] = {}
        pointers = (step.insn.kernel_pointer for hop in hops for step in hop.steps)
        if pointer := next(filter(None, pointers), None):
            self.others[hex(pointer)] = "<map>"
        self.names |= {hop.image.start: f"function{n}" for n, hop in enumerate(hops) if n}
        self.tail_entry = next((h.tail_entry for h in hops if h.tail_entry is not None), None)
        if self.tail_entry is not None:
            for program in (each for each in graph.programs if each.functions[0].addr):
                self.names[program.functions[0].start + self.tail_entry] = f"next.{TAIL_ENTRY}"
            self.names[hops[0].image.start + self.tail_entry] = TAIL_ENTRY

    def add_local(self, insns: list[Insn], prefix: str) -> None:
        targets = {insn.target for insn in insns} - self.names.keys()
        places = (insn.address for insn in insns if insn.address in targets)
        self.names |= {address: f"{prefix}{n}" for n, address in enumerate(places, 1)}

    def _other(self, address: str) -> str:
        return self.others.setdefault(address, f"<kernel {len(self.others)}>")

    def _target(self, insn: Insn, within: Code) -> str:
        target = insn.target or 0
        if target in self.names:
            return self.names[target]
        if target in range(within.start, within.end):
            return f".{target - insn.address:+}"
        return self._other(hex(target))

    def text(self, insn: Insn, within: Code) -> str:
        if insn.mnemonic == "nop":
            return f"nop{len(insn.code)}"
        if insn.target is not None:
            return f"{insn.mnemonic} {self._target(insn, within)}"

        def label(match: re.Match[str]) -> str:
            if match[0].startswith(" "):
                return f" + {self._other(hex(insn.end + int(match[0].replace(' ', ''), 0)))}"
            is_small_negative = int(match[0], 16) > x86.MASK - 0xFFFF
            return match[0] if is_small_negative else self._other(match[0])

        operands = KERNEL_ADDRESS.sub(label, insn.operands).replace(" ptr ", " ")
        return f"{insn.mnemonic} {operands}".strip()

    def lines(self, code: Code, insns: list[Insn], jobs: list[str]) -> list[Line]:
        lines = []
        for insn, job in zip(insns, jobs, strict=True):
            if insn.address in self.names:
                lines.append(Line(f"{self.names[insn.address]}:"))
            lines.append(Line(f"  {self.text(insn, code)}", job))
        return lines


def _thunk_lines(graph: Graph, labels: _Labels, insns: list[Insn]) -> list[Line]:
    """The thunks that these instructions lead to, and those that they lead to in turn."""
    unseen = {thunk.start: thunk for thunk in graph.thunks}
    pending, lines = list(insns), []
    while pending:
        thunk = unseen.pop(pending.pop(0).target or 0, None)
        if thunk and thunk.code:
            body = x86.decode_thunk(thunk)
            labels.add_local(body, ".T")
            lines += labels.lines(thunk, body, ["jump"] * len(body))
            pending += body
        elif thunk:
            lines += [Line(f"{thunk.name}:"), Line("  ; its bytes could not be read")]
    return lines


def _left_out(lines: list[Line]) -> Line:
    """With a checksum, so that a change among them still shows as a difference."""
    checksum = zlib.crc32("\n".join(line.text for line in lines).encode())
    return Line(f"  ; {len(lines)} more lines, crc {checksum:08x}")


def _shortened(lines: list[Line]) -> list[Line]:
    kept = []
    for is_body, group in itertools.groupby(lines, lambda line: line.job in {"", "no call"}):
        part = list(group)
        if is_body and len(part) > LONGEST_BODY:
            part = [*part[:4], _left_out(part[4:-8]), *part[-8:]]
        kept += part
    return kept


def listing(code: Graph | Capture | None, program: int | None = None) -> list[Line]:
    """Of the program that shows most, unless another is named. Empty if there is no code."""
    graph = as_graph(code) if code else None
    if not graph or not graph.has_code:
        return []
    number = in_order_of_interest(graph)[0] if program is None else program
    hops = Hop.of_program(graph.programs[number], graph)
    labels = _Labels(graph, hops)
    functions, in_calls = [], []
    for hop in hops:
        insns = [step.insn for step in hop.steps]
        # No tail call enters a subprogram.
        jobs = hop.jobs(labels.tail_entry if hop is hops[0] else len(hop.image.code))
        if "no call" in jobs:
            labels.names[insns[jobs.index("no call")].address] = "out"
        labels.add_local(insns, ".L")
        in_calls += [insn for insn, job in zip(insns, jobs, strict=True) if job == "jump"]
        size = Line(f"  ; {len(hop.image.code) // 2} bytes")
        functions.append([*_shortened(labels.lines(hop.image, insns, jobs)), size])
    lines = [line for function in functions[:MOST_FUNCTIONS] for line in function]
    if rest := [line for function in functions[MOST_FUNCTIONS:] for line in function]:
        lines.append(_left_out(rest))
    return lines + _thunk_lines(graph, labels, in_calls)


def why_missing(code: Graph | Capture | None) -> str:
    if not code:
        return "its test did not run"
    if code.jump == "interpreted":
        return "the programs were interpreted"
    return code.reason or "the graph is empty"
