# SPDX-License-Identifier: GPL-2.0
"""Groups a profile's programs into chains, and puts each chain in the order of its calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from tailcost.profile.usage import Array, Chain, Stage, Time, Usage

Step = Stage | Array


def _reached(starts: Iterable[Step], after: Callable[[Step], Iterable[Step]]) -> list[Stage]:
    """Return the programs that can be reached from the starts, breadth first."""
    queue = list(starts)
    seen = set(queue)
    for step in queue:
        fresh = [each for each in dict.fromkeys(after(step)) if each not in seen]
        seen.update(fresh)
        queue += fresh
    return [step for step in queue if isinstance(step, Stage)]


def _deepest(stages: list[Stage], usage: Usage) -> int | None:
    """A program that makes no tail call keeps no count, but ran after one of its callers."""
    least: dict[Step, int] = {}
    for stage in stages:
        for step in stage.leads_to if stage.time.samples or stage.depths else ():
            depth = min(stage.depths, default=0) + 1
            least[step] = min(depth, least.get(step, depth))
    for array in [step for step in least if isinstance(step, Array)]:
        for stage in usage.slots[array]:
            least[stage] = min(least[array], least.get(stage, least[array]))
    counted = [max(stage.depths) for stage in stages if stage.depths]
    last = [least.get(s, 0) for s in stages if s.time.samples and not s.leads_to]
    return max(counted + last) if counted else None


def find(usage: Usage) -> list[Chain]:
    neighbours: dict[Step, list[Step]] = defaultdict(list)
    for stage in usage.stages.values():
        for array in stage.arrays:
            neighbours[stage].append(array)
            neighbours[array].append(stage)
    for array, held in usage.slots.items():
        neighbours[array] += held
        for stage in held:
            neighbours[stage].append(array)

    def called(step: Step) -> Iterable[Step]:
        return step.leads_to if isinstance(step, Stage) else usage.slots[step]

    chains = []
    placed: set[Stage] = set()
    for stage in usage.stages.values():
        if stage in placed:
            continue
        members = _reached([stage], neighbours.__getitem__)
        placed.update(members)
        entries = sorted((m for m in members if not m.is_callee), key=lambda m: -m.time.total)
        stages = list(dict.fromkeys([*_reached(entries or members[:1], called), *members]))
        chains.append(Chain(stages, Time.sum(s.time for s in stages), _deepest(stages, usage)))
    return sorted(chains, key=lambda chain: -chain.time.total)
