# SPDX-License-Identifier: GPL-2.0
"""Lists x86-64 code, and tells the jobs in a tail call from the data that each instruction uses.

Nothing here knows a kernel version. In code of a new shape, an instruction that is not
understood has no job.
"""

import re
from collections.abc import Sequence

from tailcost.jit import row, x86
from tailcost.jit.row import HOLE, Row
from tailcost.jit.x86 import Insn
from tailcost.jit.x86_flow import Step, Value, trace
from tailcost.results.graph import Code, Site

KERNEL_ADDRESS = re.compile(r"0xff[0-9a-f]{14}\b|(?<=rip) [-+] \w+")


def _row(insn: Insn, job: str = "") -> Row:
    if insn.mnemonic == "nop":
        return Row(insn.address, f"nop{len(insn.code)}", job=job)
    if insn.target is not None:
        return Row(insn.address, f"{insn.mnemonic} {HOLE}", (insn.target,), True, job)
    addresses = []

    def take_out(match: re.Match[str]) -> str:
        if match[0].startswith(" "):
            addresses.append(insn.end + int(match[0].replace(" ", ""), 0))
            return f" + {HOLE}"
        if int(match[0], 16) > x86.MASK - 0xFFFF:  # a small negative number
            return match[0]
        addresses.append(int(match[0], 16))
        return HOLE

    operands = KERNEL_ADDRESS.sub(take_out, insn.operands).replace(" ptr ", " ")
    return Row(insn.address, f"{insn.mnemonic} {operands}".strip(), tuple(addresses), job=job)


def _sets_argument(step: Step) -> bool:
    """BPF passes the map in rsi and the key in rdx."""
    insn = step.insn
    return bool(insn.writes & {"rsi", "rdx"}) and insn.operands != "edx, edx"


def _job_in_call(step: Step, previous: str) -> str:
    insn = step.insn
    if _sets_argument(step) and step.accesses is not Value.MAP:
        return row.ARGUMENTS
    if insn.is_conditional:
        return previous
    if insn.mnemonic == "nop":
        # Since ebf7d1f508a7 a nop before the unwinding becomes a jump while the slot is empty.
        is_bypass = previous in {row.ARGUMENTS, row.COUNTER} and len(insn.code) == 5
        return row.BYPASS if is_bypass else ""
    if insn.mnemonic == "pop" or (insn.mnemonic in {"add", "leave"} and "rsp" in insn.writes):
        return row.UNWIND
    if insn.is_branch or step.accesses is Value.PROG or Value.FUNC in step.uses:
        return row.JUMP
    if previous == row.JUMP and insn.mnemonic in {"lfence", "pause", "ret", "int3"}:
        return row.JUMP
    if step.accesses is Value.MAP:
        return row.LOOKUP if insn.memory and insn.memory.index else row.BOUNDS_CHECK
    if Value.PROG in step.uses:
        return row.LOOKUP
    if Value.STACK in step.uses:
        return row.COUNTER
    return row.BOUNDS_CHECK if (insn.mnemonic, insn.operands) == ("mov", "edx, edx") else ""


def _start_of_arguments(steps: Sequence[Step], site_start: int) -> int:
    """The address of the instructions around the one that loads the array's address."""
    before = [step for step in steps if step.insn.address < site_start]
    first = max((n for n, step in enumerate(before) if "rsi" in step.insn.writes), default=None)
    if first is None or not before[first].insn.kernel_pointer:
        return site_start
    while first and _sets_argument(before[first - 1]):
        first -= 1
    return before[first].insn.address


def function_rows(function: Code, site: Site | None) -> list[Row]:
    """Only the instructions of the site and of its arguments get a job."""
    insns = x86.decode(function)
    if not site:
        return list(map(_row, insns))
    steps = list(trace(insns))
    start = _start_of_arguments(steps, function.start + site.start)
    rows: list[Row] = []
    for step in steps:
        offset, job = step.insn.address - function.start, ""
        if site.end <= offset < site.miss and step.insn.mnemonic != "int3":
            job = row.SLOW_PATH
        elif start <= step.insn.address and offset < site.miss:
            job = _job_in_call(step, rows[-1].job if rows else "")
        rows.append(_row(step.insn, job))
    return rows


def thunk_rows(thunk: Code) -> list[Row]:
    return [_row(insn, row.JUMP) for insn in x86.decode_thunk(thunk)]
