# SPDX-License-Identifier: GPL-2.0
"""A hop as text in which nothing depends on where the code or the kernel was loaded."""

import re
from dataclasses import dataclass

from tailcost.jit import x86
from tailcost.jit.hop import Hop
from tailcost.jit.x86 import Insn
from tailcost.results.records import Capture, Code

TAIL_ENTRY = "tail_entry"
KERNEL_ADDRESS = re.compile(r"0xff[0-9a-f]{14}\b|(?<=rip) [-+] \w+")


@dataclass(frozen=True)
class Line:
    text: str
    job: str = ""


class _Labels:
    def __init__(self, capture: Capture, hop: Hop) -> None:
        self.following = hop.following
        self.names = {thunk.start: thunk.name for thunk in capture.thunks}
        self.others: dict[str, str] = {}
        pointers = (step.insn.kernel_pointer for step in hop.steps)
        if pointer := next(filter(None, pointers), None):
            self.others[hex(pointer)] = "<map>"
        if hop.tail_entry is not None:
            self.names[hop.image.start + hop.tail_entry] = TAIL_ENTRY
            if hop.following.addr:
                self.names[hop.following.start + hop.tail_entry] = f"next.{TAIL_ENTRY}"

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


def _thunk_lines(capture: Capture, labels: _Labels, insns: list[Insn]) -> list[Line]:
    """The thunks that these instructions lead to, and those that they lead to in turn."""
    unseen = {thunk.start: thunk for thunk in capture.thunks}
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


def listing(capture: Capture | None) -> list[Line]:
    """Empty if there is no code."""
    hop = Hop.of(capture) if capture else None
    if not capture or not hop:
        return []
    insns, jobs = [step.insn for step in hop.steps], hop.jobs()
    labels = _Labels(capture, hop)
    if "no call" in jobs:
        labels.names[insns[jobs.index("no call")].address] = "out"
    labels.add_local(insns, ".L")
    jump = [insn for insn, job in zip(insns, jobs, strict=True) if job != "no call"]
    return [
        *labels.lines(hop.image, insns, jobs),
        Line(f"  ; {len(hop.image.code) // 2} bytes"),
        *_thunk_lines(capture, labels, jump),
    ]


def why_missing(capture: Capture | None) -> str:
    if not capture:
        return "tailcall_cost did not run with this key"
    if capture.jump == "interpreted":
        return "the programs were interpreted"
    return capture.reason or "the capture is empty"
