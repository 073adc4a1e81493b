# SPDX-License-Identifier: GPL-2.0
"""Decides whether captured code may run here, and whether its time would mean anything."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tailcost.jit.x86 import Insn
from tailcost.jit.x86_flow import Step, Value
from tailcost.results.graph import ContextField

MAX_OFFSET = 2048  # of a field in a stand-in structure
PRIVILEGED = {"privilege", "iret"}
SYSTEM_CALLS = {"syscall", "sysenter", "int", "int1", "into"}


class CannotReplayError(Exception):
    """The code needs something of the kernel that replay does not have."""


class BrokenError(CannotReplayError):
    """The code is nothing that a JIT would emit, or it went wrong when it ran."""


@dataclass(frozen=True)
class Layout:
    """Offsets in the kernel's structures, as the code names them."""

    max_entries: int = 0
    ptrs: int | None = None  # None if no site reads a slot, as a direct one does not
    bpf_func: int = 0


def _quote(insn: Insn) -> str:
    return f"`{insn.mnemonic} {insn.operands}`".replace(" `", "`")


def check_instructions(insns: Sequence[Insn]) -> None:
    starts = {insn.address for insn in insns}
    inside = range(insns[0].address, insns[-1].end)
    for insn in insns:
        memory = insn.memory
        if insn.mnemonic == ".byte":
            raise BrokenError("it holds bytes that do not decode")
        if insn.mnemonic in SYSTEM_CALLS:
            raise BrokenError(f"it holds a system call, {_quote(insn)}")
        if insn.target is not None and insn.target in inside and insn.target not in starts:
            raise BrokenError("it jumps into the middle of an instruction")
        if not insn.groups.isdisjoint(PRIVILEGED) or insn.mnemonic in {"ljmp", "lcall", "retf"}:
            raise CannotReplayError(f"{_quote(insn)} runs only in the kernel")
        if "call" in insn.groups and insn.target is None:
            raise CannotReplayError(f"it calls a kernel function, in {_quote(insn)}")
        if memory and memory.segment in {"fs", "gs"}:
            raise CannotReplayError(f"it uses per-CPU data, in {_quote(insn)}")
        if "[rip" in insn.operands or (memory and not memory.base):
            raise CannotReplayError(f"it uses a kernel variable, in {_quote(insn)}")


def _field(step: Step) -> str:
    """Which of the three fields that have a stand-in this step reads."""
    insn, memory = step.insn, step.insn.memory
    assert memory
    fields = {
        (Value.MAP, False, 4): "max_entries",
        (Value.MAP, True, 8): "ptrs",
        (Value.PROG, False, 8): "bpf_func",
    }
    name = fields.get((step.accesses or Value.STACK, bool(memory.index), memory.size))
    only_reads = insn.mnemonic in {"cmp", "jmp"} or (insn.mnemonic == "mov" and insn.writes)
    if not name or not only_reads or not 0 <= memory.offset < MAX_OFFSET:
        raise CannotReplayError(f"it uses kernel data that was not captured, in {_quote(insn)}")
    return name


def _check_context(step: Step, context: Sequence[ContextField]) -> None:
    memory = step.insn.memory
    assert memory
    if not any(
        field.offset <= memory.offset and memory.offset + memory.size <= field.offset + field.size
        for field in context
    ):
        raise CannotReplayError(
            f"it uses a field of the context that has no stand-in, in {_quote(step.insn)}"
        )


def check_accesses(steps: Iterable[Step], context: Sequence[ContextField] | None) -> Layout:
    """Refuse code that uses kernel data which has no stand-in, and learn the fields' offsets.

    What this cannot follow is caught by the sandbox, or by a run that gives the wrong result.
    """
    offsets: dict[str, int] = {}
    for step in steps:
        memory = step.insn.memory
        if not memory:
            continue
        if step.accesses is Value.CONTEXT and context is not None:
            _check_context(step, context)
        elif step.accesses in {Value.MAP, Value.PROG, Value.FUNC, Value.KERNEL} and (
            offsets.setdefault(_field(step), memory.offset) != memory.offset
        ):
            raise CannotReplayError(
                f"it uses kernel data that was not captured, in {_quote(step.insn)}"
            )
    return Layout(**offsets)
