# SPDX-License-Identifier: GPL-2.0
"""Migrates a graph from format 2, which kept machine code and no facts about it.

This finds in x86-64 code what helpers/arch/x86.c and helpers/references.c now record.
"""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tailcost.jit import x86
from tailcost.jit.x86 import Insn
from tailcost.results import bpf
from tailcost.results.graph import CodeReference, Function, Graph, Site

MOST_OTHERS = 6  # instructions in a row within a prologue that do not build the frame
COUNTS = ("eax", "rax", "qword ptr [rax]")


def _builds_frame(insn: Insn, following: Insn) -> bool:
    if insn.mnemonic == "push":
        return insn.operands not in {"rcx", "rdx", "r9"} and following.code != b"\x52"  # push rdx
    if insn.memory:  # up to 5.1 it stores the registers and the count above rbp
        return insn.memory.base == "rbp" and insn.memory.offset >= 0 and not insn.writes
    return insn.mnemonic in {"mov", "sub"} and insn.operands.startswith(("rbp, ", "rsp, "))


def _prologue_end(function: Function, insns: Sequence[Insn]) -> int:
    end, others = 0, 0
    for insn, following in itertools.pairwise(insns):
        if _builds_frame(insn, following):
            end, others = insn.end - function.start, 0
        elif (others := others + 1) > MOST_OTHERS:
            break
    return end


def _jump(graph: Graph, function: Function, lead: Sequence[Insn], *, counted: bool) -> str | None:
    """The jump that the last of these instructions makes, or None if it ends no tail call."""
    previous, last = lead[-2:]
    reads_slot = any(insn.memory and insn.memory.index for insn in lead)
    if last.mnemonic == "nop":  # an empty slot
        return "direct" if len(last.code) == 5 and counted and not reads_slot else None
    if last.mnemonic == "ret":
        return (
            "retpoline" if reads_slot and previous.operands.startswith("qword ptr [rsp]") else None
        )
    if last.target is None:
        return ("lfence" if previous.mnemonic == "lfence" else "plain") if reads_slot else None
    if function.start <= last.target < function.end:  # a program may call itself
        is_entry = last.target - function.start <= function.prologue_end
        return "direct" if len(last.code) == 5 and counted and is_entry else None
    thunk = next((each.name for each in graph.thunks if each.start == last.target), "")
    if "indirect" in thunk:
        return "its" if "_its_" in thunk else "retpoline"
    if thunk or previous.mnemonic == "leave":
        return None
    return "unknown" if reads_slot else "direct"


def _site(graph: Graph, function: Function, lead: list[Insn], rest: list[Insn]) -> Site | None:
    """The site that ends in the last instruction of lead, if there is one."""
    last, after = lead[-1], next((insn for insn in rest if insn.mnemonic != "int3"), None)
    miss = after.address if after else function.end
    checks = [
        (load.address, branch.target)
        for load, compare, branch in zip(lead, lead[1:], lead[2:], strict=False)
        if branch.is_conditional
        and compare.mnemonic == "cmp"
        and compare.operands.startswith(COUNTS)
    ]
    start, at_limit = checks[-1] if checks else (0, None)
    # A short jump behind the site's own leads past code that stands out of line.
    if after and after.mnemonic == "jmp" and at_limit == after.end < (after.target or 0):
        miss = at_limit = after.target or 0
    jump = _jump(graph, function, lead, counted=at_limit == miss)
    if not jump:
        return None
    start, entry = start if at_limit == miss else last.address, None
    if jump != "direct":
        start = max((i.address for i in lead if i.operands == "edx, edx"), default=start)
        adds = [i for i in lead if i.mnemonic == "add" and i.operands.startswith(("rax", "rcx"))]
        entry = next((insn.immediate for insn in reversed(adds) if len(insn.code) == 4), None)
    return Site(
        jump=jump,
        start=start - function.start,
        end=last.end - function.start,
        miss=miss - function.start,
        target=f"{last.target:x}" if last.target and function.addr else None,
        entry=entry,
    )


def _decoded_sites(graph: Graph, function: Function, insns: list[Insn]) -> Iterator[Site]:
    longest, first = 48, 0  # a site's instructions, with room
    for number, insn in enumerate(insns):
        if insn.address - function.start < function.prologue_end:
            first = number
        elif number > first and insn.mnemonic.split()[-1] in {"jmp", "ret", "nop"}:
            lead = insns[max(first, number - longest) : number + 1]
            if site := _site(graph, function, lead, insns[number + 1 : number + 4]):
                first = number
                yield site


def _sites(graph: Graph, function: Function, insns: list[Insn]) -> list[Site]:
    """The n-th tail call is the n-th site. Format 1 kept no BPF instructions to pair them with."""
    calls = [n for n, insn in enumerate(function.bpf_insns) if insn.is_tail_call]
    found = list(_decoded_sites(graph, function, insns)) if calls or not function.insns else []
    if not function.insns:
        return found
    if len(found) != len(calls):
        found = [Site(jump="interpreted" if graph.jump == "interpreted" else "unknown")] * len(
            calls
        )
    return [replace(site, insn=call) for site, call in zip(found, calls, strict=True)]


def _references(
    function: Function, insns: Sequence[Insn], array: int | None
) -> list[CodeReference]:
    """Those to data, which are all that any command asks for. The n-th map is the n-th address.

    array is the address of format 1's one prog array.
    """
    maps, constants = [], set()
    for low, high in itertools.pairwise(function.bpf_insns):
        if low.code == bpf.LD_IMM64 and low.src == bpf.PSEUDO_MAP_FD:
            maps.append(CodeReference("map", map=low.imm & bpf.U32))
        elif low.code == bpf.LD_IMM64 and low.src == bpf.PSEUDO_MAP_VALUE:
            maps.append(CodeReference("value", map=low.imm & bpf.U32, value=high.imm & bpf.U32))
        elif low.code == bpf.LD_IMM64:
            constants.add((high.imm << 32 | low.imm & bpf.U32) & bpf.U64)
    loads = [insn for insn in insns if insn.kernel_pointer and insn.immediate not in constants]
    if len(maps) != len(loads):
        maps = [CodeReference("map" if insn.immediate == array else "data") for insn in loads]
    return [
        replace(
            each,
            offset=insn.address - function.start,
            size=len(insn.code),
            addr=f"{insn.immediate:x}",
        )
        for each, insn in zip(maps, loads, strict=True)
    ]


def _stands_for_its_thunk(function: Function, ret: Insn) -> bool:
    """The rule of that name in helpers/arch/x86.c."""
    rest = function.code[2 * (ret.address - function.start) :]
    return ret.address % 64 >= 32 and rest.startswith("c3cccccccc")


def _returns(graph: Graph) -> str:
    thunks = {thunk.start: thunk.name for thunk in graph.thunks}
    for function in graph.functions:
        for first, second in itertools.pairwise(x86.decode(function)):
            if first.mnemonic == "leave" and second.mnemonic == "ret":
                return "its_return_thunk" if _stands_for_its_thunk(function, second) else "plain"
            if first.mnemonic == "leave" and second.mnemonic == "jmp" and second.target:
                return thunks.get(second.target, "thunk")
    return "unknown"


def _only_address(graph: Graph) -> int | None:
    if any(function.insns for function in graph.functions):
        return None
    named = {insn.kernel_pointer for each in graph.functions for insn in x86.decode(each)} - {None}
    return named.pop() if len(named) == 1 else None


def migrate_graph(graph: Graph, arch: str = "x86_64") -> Graph:
    """The sites of another architecture's code stay unknown, as they were."""
    is_x86 = arch == "x86_64"
    array = _only_address(graph) if is_x86 else None
    programs, sites = [], []
    for program_index, program in enumerate(graph.programs):
        functions = []
        for index, stored in enumerate(program.functions):
            insns = x86.decode(stored) if is_x86 else []
            function = replace(
                stored,
                prologue_end=_prologue_end(stored, insns),
                references=tuple(_references(stored, insns, array)),
            )
            functions.append(function)
            found = _sites(graph, function, insns)
            sites += [replace(site, program=program_index, function=index) for site in found]
        programs.append(replace(program, functions=functions))
    returns = _returns(graph) if is_x86 else "unknown"
    is_long_ruleset = graph.test == "tailcall_cost_merged" and graph.variant.endswith("x300")
    return replace(
        graph,
        arch=arch,
        programs=programs,
        sites=sites,
        returns=returns,
        fast_loads_only=is_long_ruleset,
    )
