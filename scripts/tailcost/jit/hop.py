# SPDX-License-Identifier: GPL-2.0
"""Works out what the instructions of a hop do, from the data that they touch.

Nothing here knows a kernel version. Code of a new shape keeps the jobs that can
still be told, and has none for the rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tailcost.jit import x86
from tailcost.jit.x86 import Insn
from tailcost.results.records import Capture, Code


class Value(Enum):
    CONTEXT = auto()  # the sk_buff or xdp_buff, or something that it leads to
    MAP = auto()  # the struct bpf_array
    PROG = auto()  # the struct bpf_prog in a slot
    FUNC = auto()  # its code
    STACK = auto()  # the frame, or the counter or the pointer to it that is kept there


@dataclass(frozen=True)
class Step:
    insn: Insn
    accesses: Value | None  # what its memory operand points into
    uses: frozenset[Value]  # what the registers that it reads hold


def _loaded(insn: Insn, accesses: Value | None) -> Value | None:
    if accesses is Value.MAP:
        return Value.PROG if insn.memory and insn.memory.index else None
    return Value.FUNC if accesses is Value.PROG else accesses


def trace(insns: Sequence[Insn]) -> Iterator[Step]:
    """Follow values through the registers, in address order: a hop has no loops."""
    holds: dict[str, Value] = {"rdi": Value.CONTEXT}
    for insn in insns:
        holds |= {"rbp": Value.STACK, "rsp": Value.STACK}
        accesses = holds.get(insn.memory.base) if insn.memory else None
        uses = frozenset(holds[register] for register in insn.reads if register in holds)
        yield Step(insn, accesses, uses)
        if insn.kernel_pointer:
            result: Value | None = Value.MAP
        elif insn.memory:
            result = _loaded(insn, accesses)
        else:
            result = next(iter(uses)) if len(uses) == 1 else None
        for register in insn.writes - {"rflags"}:
            holds.pop(register, None)
            holds |= {register: result} if result else {}


def _job_in_call(step: Step, previous: str) -> str:
    insn = step.insn
    if insn.is_conditional:
        return previous
    if insn.mnemonic == "nop":
        # Since ebf7d1f508a7 the nop after the counter becomes a jump while the slot is empty.
        return "bypass" if previous == "counter" and len(insn.code) == 5 else ""
    if insn.mnemonic == "pop" or (insn.mnemonic in {"add", "leave"} and "rsp" in insn.writes):
        return "unwind"
    if insn.is_branch or step.accesses is Value.PROG or Value.FUNC in step.uses:
        return "jump"
    if previous == "jump" and insn.mnemonic in {"lfence", "pause", "ret", "int3"}:
        return "jump"
    if step.accesses is Value.MAP:
        return "lookup" if insn.memory and insn.memory.index else "bounds check"
    if Value.PROG in step.uses:
        return "lookup"
    if Value.STACK in step.uses:
        return "counter"
    return {"mov edx, edx": "bounds check"}.get(f"{insn.mnemonic} {insn.operands}", "")


def _sets_argument(step: Step) -> bool:
    """BPF passes the map in rsi and the key in rdx."""
    insn = step.insn
    return bool(insn.writes & {"rsi", "rdx"}) and insn.operands != "edx, edx"


@dataclass(frozen=True)
class Hop:
    """A program from the middle of a chain: it is entered by a tail call, and makes one."""

    image: Code
    following: Code
    steps: list[Step]

    @classmethod
    def of(cls, capture: Capture) -> "Hop | None":
        if len(capture.images) < 3 or not capture.images[1].code:
            return None
        image, following = capture.images[1:3]
        return cls(image, following, list(trace(x86.decode(image))))

    @property
    def tail_entry(self) -> int | None:
        """The offset at which a tail call enters a program."""
        for step in self.steps:
            insn = step.insn
            if self.following.addr and insn.target in range(
                self.following.start, self.following.end
            ):
                return (insn.target or 0) - self.following.start
            if insn.mnemonic == "add" and Value.FUNC in step.uses:
                return insn.immediate
        return None

    def _fall_through(self, call: Sequence[Step]) -> int:
        """Where the program goes on if no call is made."""
        inside = range(self.image.start, self.image.end)
        exits = [s.insn.target for s in call if s.insn.is_conditional and s.insn.target in inside]
        jumps = (step.insn.end for step in call if step.insn.mnemonic == "jmp")
        return max(filter(None, exits), default=next(jumps, self.image.end))

    def jobs(self) -> list[str]:
        """One for each step."""
        first = next((i for i, step in enumerate(self.steps) if _sets_argument(step)), 0)
        entry = self.image.start + (self.tail_entry or 0)
        fall_through = self._fall_through(self.steps[first:])
        jobs: list[str] = []
        for number, step in enumerate(self.steps):
            if number < first:
                entered = self.tail_entry is not None and step.insn.address >= entry
                jobs.append("callee's prologue" if entered else "prologue")
            elif step.insn.address >= fall_through:
                jobs.append("no call")
            elif _sets_argument(step) and step.accesses is not Value.MAP:
                jobs.append("arguments")
            else:
                jobs.append(_job_in_call(step, jobs[-1] if jobs else ""))
        return jobs
