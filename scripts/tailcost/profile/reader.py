# SPDX-License-Identifier: GPL-2.0
"""Adds up the profiles in results files."""

import bisect
import itertools
from collections.abc import Sequence

from tailcost import snapshot
from tailcost.audit.lines import is_wrapper_header
from tailcost.errors import TailcostError
from tailcost.profile import chains
from tailcost.profile.usage import Array, Coverage, Miss, SiteName, Stage, Time, Usage
from tailcost.results import Run, bpf
from tailcost.results.graph import Function, Program
from tailcost.results.profile import Profile, ProgramSamples, Watch

MAX_NAMED = 5
# These may run in any context. Where that has interrupts off, a timer cannot sample them.
TRACING = {"kprobe", "tracepoint", "raw_tracepoint", "raw_tracepoint_writable", "tracing"}
# While one of these runs, the kernel skips the program that reads the count.
HIDES_DEPTH = {"kprobe", "tracepoint", "perf_event"}


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def _place(function: Function, insn: int, name: str) -> str:
    """Say where a site is. The line of a wrapper, such as bpf_tail_call_static(), tells nothing."""
    line = function.line_at(insn)
    if not line:
        return f"{name}+{insn}"
    before = (each for each in reversed(function.lines) if each.line and each.insn <= insn)
    own = next((each for each in before if not is_wrapper_header(each)), line)
    return f"{'' if own is line else 'after '}{own.file.rpartition('/')[2]}:{own.line}"


class _Node:
    """One profile, on its way into a Usage."""

    def __init__(self, usage: Usage, run: Run, profile: Profile, *, by_name: bool) -> None:
        graph = next((graph for graph in run.graphs if graph.test == snapshot.TEST), None)
        if not graph or len(graph.programs) != len(profile.programs):
            raise TailcostError(f"{run.path} has a profile, but not the programs that it is of.")
        self.usage, self.profile, self.graph, self.by_name = usage, profile, graph, by_name
        self.where = f"{run.facts.label or run.path}: " if by_name else ""
        self.stages = list(map(self._stage, graph.programs))
        self.by_id = {p.id: stage for p, stage in zip(graph.programs, self.stages, strict=True)}
        self.arrays = {
            each.id: Array(each.name if by_name else each.id, each.name or f"map {each.id}")
            for each in graph.arrays
        }
        self.callees: set[int] = set()  # ids

    def _stage(self, program: Program) -> Stage:
        name = program.name or f"program {program.id}"
        key = (name, program.prog_type) if self.by_name else program.id
        stage = self.usage.stages.setdefault(key, Stage(name, program.prog_type, program.id))
        if stage.id != program.id:
            stage.id = None
        return stage

    def _note(self, text: str) -> None:
        self.usage.notes[self.where + text] = None

    def add_slots(self) -> None:
        programs = self.graph.programs
        held = [
            (array.id, programs[index].id)
            for array in self.graph.arrays
            for _, index in sorted(array.slots.items())
        ]
        held += [(change.map, change.after) for change in self.profile.changes]
        for array in self.arrays.values():
            self.usage.slots.setdefault(array, {})
        for array_id, program_id in held:
            if array_id in self.arrays and program_id in self.by_id:
                self.usage.slots[self.arrays[array_id]][self.by_id[program_id]] = None
                self.by_id[program_id].is_callee = True
                self.callees.add(program_id)

    def add_calls(self) -> None:
        """A direct site leads to one program. Any other may lead to all in its program's arrays."""
        mains = sorted((p.functions[0].start, n) for n, p in enumerate(self.graph.programs))
        changed = {change.map for change in self.profile.changes}
        for stage, tracked in zip(self.stages, self.profile.programs, strict=True):
            stage.arrays |= {self.arrays[n]: None for n in tracked.arrays if n in self.arrays}
        for site in self.graph.sites:
            stage, used = self.stages[site.program], self.profile.programs[site.program].arrays
            if site.destination:
                _, callee = mains[bisect.bisect_right(mains, (site.destination, len(mains))) - 1]
                if site.destination < self.graph.programs[callee].functions[0].end:
                    stage.leads_to[self.stages[callee]] = None
            if site.destination is None or changed.intersection(used):
                stage.leads_to |= {self.arrays[n]: None for n in used if n in self.arrays}

    def add_samples(self, samples: ProgramSamples) -> None:
        stage, program = self.stages[samples.program], self.graph.programs[samples.program]
        period = self.profile.period_ns / 1e9
        indirect = samples.indirect_sites + samples.thunks
        calls = samples.direct_sites + indirect
        count = samples.own + samples.helpers + samples.prologue + calls
        calls += samples.prologue if program.id in self.callees else 0
        parts = (each * period for each in (count, samples.helpers, calls, indirect))
        stage.time.add(Time(count, *parts))

        sizes = (len(function.insns) // (2 * bpf.SIZE) for function in program.functions[:-1])
        starts = list(itertools.accumulate(sizes, initial=0))
        for insn, hits in samples.lines:
            number = bisect.bisect_right(starts, insn) - 1
            if line := program.functions[number].line_at(insn - starts[number]):
                key = line.file, line.line
                stage.lines[key] = stage.lines.get(key, 0) + hits * period

    def mark_unseen(self) -> None:
        sampled = {samples.program for samples in self.profile.samples}
        for index, (stage, tracked) in enumerate(
            zip(self.stages, self.profile.programs, strict=True)
        ):
            hidden = not self.profile.sees_irqs_off and index not in sampled
            if not tracked.has_address:
                stage.unseen = "it is interpreted, or this kernel does not tell its address"
            elif hidden and stage.prog_type == "perf_event":
                stage.unseen = "it runs with interrupts off, where only x86's PMU can sample"
            else:
                stage.is_seen = True
                if hidden and stage.prog_type in TRACING:
                    stage.unseen = "it was idle, or ran only with interrupts off"

    def _site(self, index: int, function: int, insn: int) -> SiteName:
        functions = self.graph.programs[index].functions
        if function >= len(functions):
            raise TailcostError(f"{self.where}a watch names a function that its program lacks.")
        stage, own = self.stages[index], functions[function]
        name = own.name or stage.name
        return SiteName(stage, name, insn, own.line_at(insn), _place(own, insn, name))

    def _add_watch(self, watch: Watch) -> None:
        site = self._site(watch.program, watch.function, watch.insn)
        coverage = self.usage.coverage.setdefault(site, Coverage())
        coverage.let_go |= watch.let_go
        coverage.has_unread |= bool(watch.unread)
        for why in watch.sees:
            coverage.seconds[why] += watch.seconds
        for each in watch.misses:
            array = self.arrays.get(each.map, Array(each.map, f"map {each.map}"))
            fresh = Miss(site, array.name, each.key, each.why)
            miss = self.usage.misses.setdefault((site, array, each.key, each.why), fresh)
            site.stage.has_missed = True
            miss.count += each.count
            miss.at_most = miss.at_most or each.at_most
        if watch.unread:
            self._note(
                f"{watch.unread:,} hits at {site.place} in {site.stage.name} are not counted: "
                "its code hides which array they were for."
            )

    def add_misses(self) -> None:
        if self.profile.no_misses:
            self._note(f"No misses were counted: {self.profile.no_misses}.")
        if self.profile.no_misses != "":
            return
        for site in self.graph.sites:
            name = self._site(site.program, site.function, site.insn)
            self.usage.coverage.setdefault(name, Coverage())
        for watch in self.profile.watches:
            self._add_watch(watch)

    def note_changes(self) -> None:
        def name(program: int) -> str:
            known = self.by_id.get(program)
            return f"{known.name if known else 'program'} ({program})" if program else "nothing"

        profile = self.profile
        for change in profile.changes[:MAX_NAMED]:
            array = self.arrays[change.map].name if change.map in self.arrays else change.map
            self._note(
                f"By {change.seconds:.1f} s, {array}[{change.key}] had changed from "
                f"{name(change.before)} to {name(change.after)}."
            )
        if profile.nr_changes > MAX_NAMED:
            self._note(f"Slots changed {profile.nr_changes - MAX_NAMED:,} more times.")
        pairs = list(zip(self.graph.programs, profile.programs, strict=True))
        if late := [f"{name(p.id)} from {each.since:.1f} s" for p, each in pairs if each.since]:
            self._note(f"New, and sampled only once they were noticed: {listed(late)}.")
        if gone := [name(program.id) for program, each in pairs if each.unloaded]:
            self._note(f"Unloaded meanwhile: {listed(gone)}.")
        if profile.incomplete:
            self._note("Some new programs could not be followed, and their time is missing.")

    def note_limits(self) -> None:
        profile = self.profile
        if profile.lost or profile.throttled:
            self._note(
                f"The times are too low: {profile.lost:,} samples were lost, and the sysctl "
                f"kernel.perf_event_max_sample_rate held sampling back {profile.throttled:,} times."
            )
        types = {self.stages[samples.program].prog_type for samples in profile.samples}
        if types & TRACING and not profile.sees_irqs_off:
            self._note("Time that tracing programs spent with interrupts off is missing.")
        if profile.no_depths and types:
            self._note(f"No depths: {profile.no_depths}.")
        elif hidden := sorted(types & HIDES_DEPTH):
            self._note(f"The kernel lets no depth be read while a {listed(hidden)} program runs.")


def has_profile(run: Run) -> bool:
    return bool(run.all(Profile))


def add_up(runs: Sequence[Run]) -> Usage:
    """Programs of one run are told apart by id. Those of several runs are added up by name."""
    usage = Usage()
    for run in runs:
        profile = run.all(Profile)[0]
        usage.profiles += 1
        usage.seconds += profile.seconds
        usage.events.add(profile.event)
        usage.is_emulated |= run.facts.clock != "real"
        node = _Node(usage, run, profile, by_name=len(runs) > 1)
        node.add_slots()
        node.add_calls()
        for samples in profile.samples:
            node.add_samples(samples)
        for depths in profile.depths:
            counts = {depth: n for depth, n in enumerate(depths.samples) if n}
            node.stages[depths.program].depths.update(counts)
        node.mark_unseen()
        node.add_misses()
        node.note_changes()
        node.note_limits()
    usage.chains = chains.find(usage)
    return usage
