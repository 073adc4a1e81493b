# SPDX-License-Identifier: GPL-2.0
"""Decides whether captured code may run here, and whether its time would mean anything."""

from collections.abc import Sequence
from dataclasses import dataclass

from tailcost.jit.hop import Step, Value, trace
from tailcost.jit.x86 import Insn

MAX_OFFSET = 2048  # of a field in a stand-in structure
SYSTEM_CALLS = {"syscall", "sysenter", "int", "int1", "into"}


class UnfaithfulError(Exception):
    """The code needs something of the kernel that replay does not have."""


class BrokenError(UnfaithfulError):
    """The code is nothing that a JIT would emit, or it went wrong when it ran."""


@dataclass(frozen=True)
class Layout:
    """Offsets in the kernel's structures, as the code names them."""

    max_entries: int
    ptrs: int
    bpf_func: int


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
        if insn.groups & {"privilege", "iret"} or insn.mnemonic in {"ljmp", "lcall", "retf"}:
            raise UnfaithfulError(f"{_quote(insn)} runs only in the kernel")
        if "call" in insn.groups and insn.target is None:
            raise UnfaithfulError(f"it calls a kernel function, in {_quote(insn)}")
        if memory and memory.segment in {"fs", "gs"}:
            raise UnfaithfulError(f"it uses per-CPU data, in {_quote(insn)}")
        if "[rip" in insn.operands or (memory and not memory.base):
            raise UnfaithfulError(f"it uses a kernel variable, in {_quote(insn)}")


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
        raise UnfaithfulError(f"it uses kernel data that was not captured, in {_quote(insn)}")
    return name


def find_layout(images: Sequence[Sequence[Insn]]) -> Layout:
    if len({insn.kernel_pointer for insns in images for insn in insns} - {None}) > 1:
        raise UnfaithfulError("it names kernel memory other than the prog array")
    offsets: dict[str, int] = {}
    for step in (step for insns in images for step in trace(insns)):
        memory = step.insn.memory
        if not memory or step.accesses in {Value.CONTEXT, Value.STACK}:
            continue
        if offsets.setdefault(_field(step), memory.offset) != memory.offset:
            raise UnfaithfulError(
                f"it uses kernel data that was not captured, in {_quote(step.insn)}"
            )
    # A direct jump reads none of them.
    return Layout(**{"max_entries": 0, "ptrs": 8, "bpf_func": 0} | offsets)
