# SPDX-License-Identifier: GPL-2.0
"""Finds the programs that break one of the kernel's rules, which rules.py lists."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tailcost.audit import choices, compatibility, frames, rules
from tailcost.audit.analysis import Analyzer
from tailcost.audit.calls import Call
from tailcost.audit.code import Body
from tailcost.audit.findings import Finding, Place, abridged, is_surely_verified, place_of
from tailcost.audit.flow import blocks, helpers, stack
from tailcost.audit.flow.walk import CALLED_BACK, Coverage
from tailcost.audit.kernels import Target, consequences
from tailcost.audit.kinds import FindingKind, Severity
from tailcost.audit.rules import Rule
from tailcost.audit.unit import Unit
from tailcost.results import bpf
from tailcost.results.graph import ProgArray

MAX_DIRECT_SITES = 1024
MAX_BELOW = 255  # bytes of the frames below a subprogram that makes a tail call


@dataclass(frozen=True)
class Breach:
    rule: Rule
    place: Place
    text: str
    # Whether no choice of the loader's avoids it. This may take a walk, so it is asked last.
    is_certain: Callable[[], bool] = lambda: True


def _uses_result(bodies: Sequence[Body], body: Body, index: int, depth: int = 0) -> bool:
    """Whether straight code after the call at this index reads r0, perhaps in a caller."""
    use = blocks.next_use_of_r0(body, index + 1)
    if use is None or use.code != bpf.JMP | bpf.EXIT:
        return use is not None
    if body is bodies[0] or body.signature.is_global:
        return body.signature.returns_integer
    calls = ((caller, at) for caller in bodies for at, to in caller.callees.items() if to is body)
    return depth < 2 and any(_uses_result(bodies, *call, depth + 1) for call in calls)


class _Program:
    """Checks one program that makes tail calls."""

    def __init__(self, unit: Unit, analyzer: Analyzer, calls: Sequence[Call]) -> None:
        self.unit, self.calls, self.index = unit, calls, calls[0].program
        self.name, self.bodies = unit.program_name(self.index), unit.bodies[self.index]
        self.live = [call for call in calls if not call.prediction.is_dead]
        self.first_calls = {call.function: call for call in reversed(calls)}
        self.coverage = partial(analyzer.coverage, self.index)
        self._analyzer = analyzer

    def _is_verified(self, *calls: Call) -> bool:
        """Whether the verifier surely gets to one of these calls."""
        return any(is_surely_verified(self.unit, self._analyzer, place_of(c)) for c in calls)

    def sites(self) -> Iterator[Breach]:
        # The hooks of these types may return nothing, and then the verifier lets r0 be.
        must_return = self.unit.traits[self.index].type not in ("lsm", "struct_ops", "ext")
        for call in self.live:
            place, is_verified = place_of(call), partial(self._is_verified, call)
            if call.prediction.maps and not call.slots:
                text = f"{self.unit.map_names(call.prediction.maps)} is no prog array"
                yield Breach(rules.MAP_TYPE, place, text, is_verified)
            if must_return and _uses_result(self.bodies, self.bodies[call.function], call.offset):
                text = f"{self.bodies[call.function].name} uses the result of a tail call"
                yield Breach(rules.RESULT, place, text, is_verified)
        direct = [call for call in self.live if call.prediction.has_one_slot]
        if len(direct) > MAX_DIRECT_SITES:
            text = f"{self.name} has {len(direct)} tail calls with a constant key"
            yield Breach(
                rules.DIRECT_SITES,
                place_of(direct[MAX_DIRECT_SITES]),
                f"{text}, and the limit is {MAX_DIRECT_SITES}",
                lambda: sum(map(self._is_verified, direct)) > MAX_DIRECT_SITES,
            )

    def subprograms(self) -> Iterator[Breach]:
        if self.live:
            names = abridged(body.name for body in self.bodies[1:])
            text = f"{self.name} mixes tail calls with subprograms ({names})"
            is_verified = partial(self._is_verified, *self.live)
            yield Breach(rules.SUBPROGRAMS, place_of(self.live[0]), text, is_verified)
        # The kernel checks these two before it looks for dead code.
        for function, call in sorted(self.first_calls.items()):
            text = f"the subprogram {self.bodies[function].name} makes a tail call"
            if function and self.unit.lacks_function_btf:
                yield Breach(rules.SUBPROGRAM_BTF, place_of(call), f"{text}, and has no BTF")
            elif function and not self.bodies[function].signature.returns_integer:
                text += ", and returns void or a pointer"
                yield Breach(rules.SUBPROGRAM_RESULT, place_of(call), text)

    def _surely_calls_back(self, callback: int, call: Call) -> bool:
        coverage = self.coverage()
        return (
            coverage is not None
            and (callback, CALLED_BACK) in coverage.surely_reached
            and (call.function, call.offset) in coverage.unguarded
        )

    def callbacks(self) -> Iterator[Breach]:
        passed = {to for b in self.bodies for at, to in b.callees.items() if at in b.operands}
        for number, callback in enumerate(self.bodies):
            below = callback.with_callees() if callback in passed else []
            if call := next((c for c in self.calls if self.bodies[c.function] in below), None):
                text = f"{self.name} makes a tail call within the callback {callback.name}"
                is_certain = partial(self._surely_calls_back, number, call)
                yield Breach(rules.CALLBACK, place_of(call), text, is_certain)

    def _too_deep(
        self, chains: dict[int, frames.CallChain], verb: str
    ) -> Iterator[tuple[int | None, Place, str]]:
        """Yield each function whose callers take too much stack, and None for the total."""

        def taken(chain: frames.CallChain) -> str:
            parts = " + ".join(f"{self.bodies[function].name} {size}" for function, size in chain)
            return f"{verb} {frames.total(chain)} bytes ({parts})"

        for function, call in sorted(self.first_calls.items()):
            if frames.total(below := chains.get(function, ())[:-1]) > MAX_BELOW:
                text = f"the frames below {self.bodies[function].name} {taken(below)}"
                text += f", and its tail call needs them under {MAX_BELOW + 1}"
                yield function, place_of(call), text
        if frames.total(chain := max(chains.values(), key=frames.total)) > stack.MAX_DEPTH:
            text = f"the frames of {self.name} {taken(chain)}, and the limit is {stack.MAX_DEPTH}"
            yield None, Place(self.index), text

    def stacks(self, coverage: Coverage, target: Target) -> Iterator[Breach]:
        """Report each excess once, by the strongest claim that holds on the target."""
        by_16 = 16, rules.STACK_BELOW, rules.STACK_TOTAL
        by_32 = 32, rules.STACK_BELOW_32, rules.STACK_TOTAL_32
        measures = [by_16, by_32] if any(map(target.minds, by_32[2].kernels)) else [by_16]
        claims = [(measure, surely) for measure in measures for surely in (True, False)]
        if target.kernel:
            claims.sort(key=lambda claim: not claim[1])
        told = set()
        for (unit, below, total), surely in claims:
            chains = frames.deepest(self.bodies, coverage, unit, surely=surely)
            for function, place, text in self._too_deep(chains, "take" if surely else "may take"):
                if function not in told:
                    told.add(function)
                    rule = total if function is None else below
                    yield Breach(rule, place, text, partial(bool, surely))


def _overrides(unit: Unit, analyzer: Analyzer, array: ProgArray) -> Iterator[Breach]:
    for program in dict.fromkeys([*unit.users[array.id], *array.slots.values()]):
        for number, body in enumerate(unit.bodies[program]):
            for offset in body.helper_calls.get(helpers.OVERRIDE_RETURN, [])[:1]:
                text = f"{unit.program_name(program)} calls bpf_override_return(), "
                text += f"so it may neither use {array.name} nor sit in it"
                place = Place(program, number, offset)
                is_verified = partial(is_surely_verified, unit, analyzer, place)
                is_bound = program in unit.users[array.id] or unit.fillings[array.id].is_certain
                yield Breach(rules.NO_OVERRIDE, place, text, is_verified if is_bound else bool)


def _of_array(unit: Unit, array: ProgArray, snapshots: Sequence[Unit]) -> Iterator[Breach]:
    users, shape = unit.users[array.id], unit.maps[array.id]
    if users and not {shape.key_size, shape.value_size} <= {0, 4}:
        sizes = f"keys of {shape.key_size} bytes and values of {shape.value_size or 4}"
        yield Breach(rules.ARRAY_SHAPE, Place(users[0]), f"the prog array {array.name} has {sizes}")
    for program in users:
        if unit.traits[program].is_sleepable:
            text = f"{unit.program_name(program)} is sleepable and uses the prog array {array.name}"
            yield Breach(rules.SLEEPABLE_USER, Place(program), text)
    for key, program in array.slots.items():
        if unit.traits[program].type == "ext":
            text = f"{array.name}[{key}] holds {unit.program_name(program)}, a freplace program"
            is_certain = partial(bool, unit.fillings[array.id].is_certain)
            yield Breach(rules.NO_EXTENSION, Place(program), text, is_certain)
    mismatches = list(compatibility.within(unit, array))
    if twin := choices.loaded_twin(unit, array, snapshots):
        mismatches += compatibility.with_loaded(unit, array, *twin)
    for program, mismatch in mismatches:
        yield Breach(mismatch.rule, Place(program), mismatch.text, partial(bool, mismatch.is_sure))


def _of_maps(unit: Unit, analyzer: Analyzer, snapshots: Sequence[Unit]) -> Iterator[Breach]:
    if unit.lacks_map_btf and unit.bodies:
        text = "the file has no BTF, so it does not say what its maps are or what they hold"
        yield Breach(rules.MAP_BTF, Place(0), text)
    for misfit in unit.misfits:
        text = (
            f"{unit.program_name(misfit.program)} is meant for {unit.map_name(misfit.array)}"
            f"[{misfit.key}], and max_entries is {unit.maps[misfit.array].max_entries}"
        )
        yield Breach(rules.SLOT_PAST_END, Place(misfit.program), text)
    for array in unit.graph.arrays:
        yield from _of_array(unit, array, snapshots)
        yield from _overrides(unit, analyzer, array)


def _as_finding(unit: Unit, breach: Breach, target: Target) -> Iterator[Finding]:
    """Turn a breach into a finding, unless only other kernels than the target mind it."""
    rule = breach.rule
    if ranges := list(filter(target.minds, rule.kernels)):
        is_loaded_by_default = breach.place.program not in unit.optional
        survey = target.survey(ranges)
        is_fatal = all(survey.values())
        is_error = is_fatal and is_loaded_by_default and breach.is_certain()
        text = f"{breach.text}: {consequences(ranges)}"
        if len(set(survey.values())) > 1:
            verbs = {True: "refuses", False: "loads"}
            fates = (f"{kernel[0]}.{kernel[1]} {verbs[bad]} it" for kernel, bad in survey.items())
            text += f", so {' and '.join(fates)}"
        elif is_fatal and not is_error:
            text += ", unless the loader avoids this"
        severity = Severity.ERROR if is_error else Severity.WARNING
        yield Finding(severity, rule.kind, breach.place, text, rule.remedy, rule.name)


def find(
    unit: Unit, analyzer: Analyzer, calls: Sequence[Call], target: Target, snapshots: Sequence[Unit]
) -> Iterator[Finding]:
    by_program = defaultdict(list)
    for call in calls:
        by_program[call.program].append(call)
    breaches = list(_of_maps(unit, analyzer, snapshots))
    for program in (_Program(unit, analyzer, own) for own in by_program.values()):
        breaches += program.sites()
        if len(program.bodies) == 1:
            continue
        breaches += [*program.subprograms(), *program.callbacks()]
        if coverage := program.coverage():
            breaches += program.stacks(coverage, target)
        else:
            text = f"the stack of {program.name} is not checked: it is too complex to follow here"
            remedy = "Ask a verifier, with 'vmtest.sh -k KERNEL --object FILE.o'."
            yield Finding(Severity.NOTE, FindingKind.STACK, Place(program.index), text, remedy)
    for breach in breaches:
        yield from _as_finding(unit, breach, target)
