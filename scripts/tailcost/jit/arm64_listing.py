# SPDX-License-Identifier: GPL-2.0
"""Lists arm64 code, and tells the jobs in a tail call from the registers that each part uses."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import capstone

from tailcost.jit import row
from tailcost.jit.row import HOLE, Row
from tailcost.results.graph import Function, Site

ARRAY, KEY, COUNT = "x1", "x2", "x26"  # as bpf2a64[] assigns them
TEMPORARIES = frozenset(("x10", "x11", "x12"))
BRANCH = re.compile(r"bl?|b\.\w+|[ct]bn?z")
WRITES_NOTHING = re.compile(r"st\w+|cm[pn]|tst|bl?r?|b\.\w+|[ct]bn?z")


class Insn(NamedTuple):
    address: int
    mnemonic: str
    operands: str

    @property
    def registers(self) -> list[str]:
        """In the order of the operands, by their 64-bit names."""
        return [name.replace("w", "x") for name in re.findall(r"\b(?:[wx]\d+|sp)\b", self.operands)]

    @property
    def written(self) -> str | None:
        return None if WRITES_NOTHING.fullmatch(self.mnemonic) else next(iter(self.registers), None)

    @property
    def read(self) -> set[str]:
        keeps_rest = self.mnemonic == "movk" or not self.written
        return set(self.registers if keeps_rest else self.registers[1:])


@cache
def _engine() -> Any:
    engine = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_LITTLE_ENDIAN)
    engine.skipdata = True
    return engine


def decode(function: Function) -> list[Insn]:
    found = _engine().disasm_lite(bytes.fromhex(function.code), function.start)
    return [Insn(address, mnemonic, operands) for address, _, mnemonic, operands in found]


def _loads_literal(insn: Insn) -> bool:
    return insn.mnemonic in {"ldr", "ldrsw", "adr"} and "[" not in insn.operands


def _row(insn: Insn, referred: int | None, job: str) -> Row:
    """An address takes up to four moves. Each of them shows the whole address."""
    rest, _, target = insn.operands.rpartition("#")
    if BRANCH.fullmatch(insn.mnemonic):
        return Row(insn.address, f"{insn.mnemonic} {rest}{HOLE}", (int(target, 0),), True, job)
    if _loads_literal(insn):
        distance = int(target, 0) - insn.address
        return Row(insn.address, f"{insn.mnemonic} {rest}.{distance:+}", job=job)
    if referred is not None and insn.mnemonic.startswith("mov"):
        name = "movk" if insn.mnemonic == "movk" else "mov"
        return Row(insn.address, f"{name} {insn.registers[0]}, {HOLE}", (referred,), job=job)
    return Row(insn.address, f"{insn.mnemonic} {insn.operands}".strip(), job=job)


def _job(insn: Insn, holds: dict[str, str], previous: str) -> str:
    """holds has the job that last wrote each temporary register."""
    jobs = {holds.get(register) for register in insn.read}
    if insn.mnemonic.startswith("b."):
        return previous
    if insn.mnemonic in {"br", "b"}:
        return row.JUMP
    if "sp" in insn.registers:
        return row.UNWIND
    if COUNT in insn.registers or row.COUNTER in jobs:
        return row.COUNTER
    if insn.mnemonic == "ldr" and insn.operands.startswith("w") and ARRAY in insn.read:
        return row.BOUNDS_CHECK
    if row.BOUNDS_CHECK in jobs or insn.operands.startswith("w2, w2"):
        return row.BOUNDS_CHECK
    if row.JUMP in jobs or (insn.mnemonic == "ldr" and "slot" in jobs):
        return row.JUMP
    return row.LOOKUP if insn.read & {ARRAY, KEY} or jobs & {row.LOOKUP, "slot"} else ""


def _jobs_in_site(insns: Sequence[Insn]) -> list[str]:
    """A constant that is moved into a temporary register has the job of what then uses it."""
    jobs: list[str] = []
    holds: dict[str, str] = {}
    constants: dict[str, list[int]] = {}
    for number, insn in enumerate(insns):
        job = _job(insn, holds, jobs[-1] if jobs else "")
        jobs.append(job)
        is_constant = insn.mnemonic.startswith("mov") and "#" in insn.operands
        for register in () if is_constant else insn.read:
            for earlier in constants.pop(register, ()):
                jobs[earlier] = job
        if insn.written in TEMPORARIES:
            holds[insn.written] = "slot" if (job, insn.mnemonic) == (row.LOOKUP, "ldr") else job
            if is_constant:
                constants.setdefault(insn.written, []).append(number)
    return jobs


def _jobs(insns: Sequence[Insn], function: Function, site: Site) -> Iterator[tuple[int, str]]:
    """Each address in the site, and in the moves of its arguments just before it, with its job."""
    start, end = function.start + site.start, function.start + site.miss
    inside = [insn for insn in insns if start <= insn.address < end]
    yield from zip((insn.address for insn in inside), _jobs_in_site(inside), strict=True)
    before = (insn for insn in reversed(insns) if insn.address < start)
    for insn in itertools.takewhile(lambda insn: insn.written in {"x0", ARRAY, KEY}, before):
        yield insn.address, row.ARGUMENTS


def function_rows(function: Function, site: Site | None) -> list[Row]:
    """Only the instructions of the site and of its arguments get a job."""
    insns = decode(function)
    # The stub for far trampolines ends a function. The nop that may align it is no change.
    if len(insns) > 3 and insns[-3].mnemonic == "nop" and _loads_literal(insns[-2]):
        del insns[-3]
    jobs = dict(_jobs(insns, function, site)) if site else {}
    referred = {
        function.start + each.offset + at: each.address
        for each in function.references
        for at in range(0, each.size, 4)
    }
    return [_row(insn, referred.get(insn.address), jobs.get(insn.address, "")) for insn in insns]
