# SPDX-License-Identifier: GPL-2.0
"""Follows the kernel's pointers through a function's registers and stack."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tailcost.jit.x86 import Insn

ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8")
CALLER_SAVED = frozenset((*ARGUMENTS, "rax", "r9", "r10", "r11"))
FRAME = frozenset(("rbp", "rsp"))


class Value(Enum):
    CONTEXT = auto()  # the sk_buff or xdp_buff
    FIELD = auto()  # something that was read from it, such as the packet's address
    MAP = auto()  # the struct bpf_array of a prog array
    PROG = auto()  # the struct bpf_prog in a slot
    FUNC = auto()  # its code
    STACK = auto()  # the frame, or the counter or the pointer to it that is kept there
    VALUES = auto()  # an array map
    KERNEL = auto()  # any other kernel address


Holds = Mapping[str, Value]  # by register, or by "rbp" and the offset of a stack slot
ON_ENTRY: Holds = {"rdi": Value.CONTEXT}


class Step(NamedTuple):
    """An instruction, with what is known about the data that it uses."""

    insn: Insn
    accesses: Value | None  # what its memory operand points into
    uses: frozenset[Value]  # what the registers that it reads hold
    holds: Holds = ON_ENTRY  # before it runs


def _loaded(insn: Insn, accesses: Value | None, holds: Holds) -> Value | None:
    assert insn.memory
    match accesses:
        case Value.MAP:
            return Value.PROG if insn.memory.index else None
        case Value.PROG:
            return Value.FUNC
        case Value.CONTEXT:
            return Value.FIELD
        case Value.STACK:
            return holds.get(f"{insn.memory.base}{insn.memory.offset}", Value.STACK)
        case _:
            return None


def _after(step: Step, pointers: Mapping[int, Value]) -> Holds:
    insn, holds = step.insn, step.holds
    written = insn.writes - FRAME - {"rflags"}
    result = next(iter(step.uses)) if len(step.uses) == 1 else None
    if insn.mnemonic == "call":
        written, result = CALLER_SAVED, None
    elif pointer := insn.kernel_pointer:
        result = pointers.get(pointer, Value.MAP)
    elif insn.memory and written:
        result = _loaded(insn, step.accesses, holds)
    elif insn.memory and insn.memory.base == "rbp" and insn.mnemonic == "mov":
        written = frozenset([f"rbp{insn.memory.offset}"])
        result = next(iter(step.uses - {Value.STACK}), None)
    if not written or (not result and written.isdisjoint(holds)):
        return holds
    kept = {place: value for place, value in holds.items() if place not in written}
    return kept | dict.fromkeys(written, result) if result else kept


def _agreed(a: Holds | None, b: Holds) -> Holds:
    return b if a is None or a is b else dict(a.items() & b.items())


def trace(
    insns: Sequence[Insn], on_entry: Holds = ON_ENTRY, pointers: Mapping[int, Value] = {}
) -> Iterator[Step]:
    """Work out what each instruction's registers hold, in one pass in address order.

    Where paths meet, only what they agree on is kept. A kernel address that is not in pointers is
    taken for a prog array's.
    """
    frame = dict.fromkeys(FRAME, Value.STACK)
    holds: Holds | None = {**on_entry, **frame}
    at_targets: dict[int, Holds] = {}
    for insn in insns:
        if insn.address in at_targets:
            holds = _agreed(holds, at_targets.pop(insn.address))
        now = frame if holds is None else holds
        accesses = now.get(insn.memory.base) if insn.memory else None
        uses = frozenset(now[register] for register in insn.reads if register in now)
        step = Step(insn, accesses, uses, now)
        yield step
        if (target := insn.target) is not None:
            at_targets[target] = _agreed(at_targets.get(target), now)
        # What follows a jump is reached only from elsewhere.
        if insn.mnemonic in {"jmp", "ret"}:
            holds = None
        elif holds is not None or insn.mnemonic != "int3":
            holds = _after(step, pointers)
