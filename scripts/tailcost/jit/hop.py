# SPDX-License-Identifier: GPL-2.0
"""Works out what the instructions of a hop do, from the data that they touch.

Nothing here knows a kernel version. Code of a new shape keeps the jobs that can
still be told, and has none for the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tailcost.jit import sites, x86
from tailcost.jit.flow import Step as Step
from tailcost.jit.flow import Value as Value
from tailcost.jit.flow import trace as trace
from tailcost.results.format1 import Capture, as_graph
from tailcost.results.graph import Code, Function, Graph, Program


def _job_in_call(step: Step, previous: str) -> str:
    insn = step.insn
    if insn.is_conditional:
        return previous
    if insn.mnemonic == "nop":
        # Since ebf7d1f508a7 a nop before the unwinding becomes a jump while the slot is empty.
        return "bypass" if previous in {"arguments", "counter"} and len(insn.code) == 5 else ""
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


def _saves_above_frame(step: Step) -> bool:
    memory = step.insn.memory
    return bool(memory and memory.base == "rbp" and memory.offset >= 0 and not step.insn.writes)


def _out_of_line(call: Sequence[Step]) -> range:
    """Code behind a call's jump that leads back into the call, as a slow path does."""
    jumps = [step.insn for step in call if step.insn.mnemonic in {"jmp", "ret"}]
    check = next((step.insn for step in call if step.insn.is_conditional), None)
    for later in jumps[1:]:
        if check and later.target in range(check.end, jumps[0].end):
            return range(jumps[0].end, later.end)
        if later.mnemonic == "ret" or (later.target or 0) < later.end:
            break
    return range(0)


def in_order_of_interest(graph: Graph) -> list[int]:
    """The graph's programs. One from the middle of a chain shows most: it is called, and calls."""
    called = {program for array in graph.arrays for program in array.slots.values()}
    calling = {
        number
        for number, program in enumerate(graph.programs[:3])
        if any(sites.emitted(function, graph) for function in program.functions)
    }

    def rank(number: int) -> tuple[bool, ...]:
        alone = len(graph.programs[number].functions) == 1
        return bool(calling) and number not in calling, number not in called, alone

    return sorted(range(len(graph.programs)), key=rank)


@dataclass(frozen=True)
class Hop:
    """One function, with the tail call that it makes, if any."""

    image: Code
    following: Code | None  # the program that it jumps to directly
    steps: list[Step]
    tail_entry: int | None = None  # the offset at which a tail call enters a program

    @classmethod
    def of_function(cls, function: Function, graph: Graph) -> "Hop":
        steps = list(trace(x86.decode(function)))
        mains = [program.functions[0] for program in graph.programs if program.functions[0].addr]
        for step in steps:
            insn = step.insn
            if insn.mnemonic == "add" and Value.FUNC in step.uses:
                return cls(function, None, steps, insn.immediate)
            target = insn.target or 0
            if insn.mnemonic == "jmp" and not function.start <= target < function.end:
                for main in mains:
                    if main.start <= target < main.end:
                        return cls(function, main, steps, target - main.start)
        return cls(function, None, steps)

    @classmethod
    def of_program(cls, program: Program, graph: Graph) -> list["Hop"]:
        return [cls.of_function(function, graph) for function in program.functions]

    @classmethod
    def of(cls, code: Graph | Capture) -> "Hop | None":
        """The main function of the program that shows most."""
        graph = as_graph(code)
        if not graph.has_code:
            return None
        return cls.of_program(graph.programs[in_order_of_interest(graph)[0]], graph)[0]

    def _start_of_call(self) -> int:
        """The instructions that set its arguments stand around the one that names the array."""
        setting = [_sets_argument(step) for step in self.steps]
        named = (i for i, step in enumerate(self.steps) if setting[i] and step.insn.kernel_pointer)
        first = next(named, len(self.steps))
        while 0 < first < len(self.steps) and setting[first - 1]:
            first -= 1
        return first

    def _end_of_prologue(self, call: int) -> int:
        pushes = [i for i, step in enumerate(self.steps[:call]) if step.insn.mnemonic == "push"]
        end = max(pushes, default=-1) + 1
        # Up to 5.1 it moves rbp, and goes on to store the registers and the counter.
        if any(s.insn.operands.startswith("rbp, 0x") for s in self.steps[:call]):
            stores = (i for i, step in enumerate(self.steps[:call]) if _saves_above_frame(step))
            return max(stores, default=end) + 1
        while end < call and self.steps[end].insn.writes & {"rsp", "rbp"}:
            end += 1
        return end

    def _end_of_call(self, call: Sequence[Step]) -> int:
        """The first place past its jump that one of its checks leads to."""
        insns = [step.insn for step in call]
        jump = next((insn for insn in insns if insn.mnemonic == "jmp"), None)
        past = range(jump.end if jump else self.image.start, self.image.end)
        exits = (insn.target for insn in insns if insn.is_conditional and insn.target in past)
        return next(filter(None, exits), jump.end if jump else self.image.end)

    def jobs(self, tail_entry: int | None = None) -> list[str]:
        """One for each step. tail_entry stands in where the function does not show it."""
        call = self._start_of_call()
        prologue = self._end_of_prologue(call)
        entry = self.tail_entry if tail_entry is None else tail_entry
        aside = _out_of_line(self.steps[call:])
        fall_through = max(self._end_of_call(self.steps[call:]), aside.stop)
        jobs: list[str] = []
        for number, step in enumerate(self.steps):
            if number < prologue:
                entered = entry is not None and step.insn.address >= self.image.start + entry
                jobs.append("callee's prologue" if entered else "prologue")
            elif number < call:
                jobs.append("")
            elif step.insn.address >= fall_through:
                jobs.append("no call")
            elif step.insn.address in aside:
                jobs.append("slow path")
            elif _sets_argument(step) and step.accesses is not Value.MAP:
                jobs.append("arguments")
            else:
                jobs.append(_job_in_call(step, jobs[-1] if jobs else ""))
        return jobs
