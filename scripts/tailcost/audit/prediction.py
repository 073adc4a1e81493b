# SPDX-License-Identifier: GPL-2.0
"""Predicts whether a site is direct, and why, from the maps and keys that arrive at it.

The verifier decides that in record_func_key() and record_func_map().
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import reduce

from tailcost.audit.code import MapShape
from tailcost.audit.flow import alu, spans, values
from tailcost.audit.flow.values import From, Maps, Provenance, Scalar
from tailcost.audit.flow.walk import Arrival
from tailcost.results import bpf

DIRECT, INDIRECT, DEPENDS = "direct", "indirect", "depends"


class Cause(Enum):
    """Why a site is indirect. Each member's value tells the user what to do about it."""

    NONE = ""
    MERGED = "Give each key its own bpf_tail_call_static(), which clang cannot merge."
    TWO_MAPS = "Give each map its own bpf_tail_call_static(), or put the programs in one array."
    RUN_TIME = "If a few keys are hot, test for each and call bpf_tail_call_static() with it."
    ARGUMENT = "Make the function __always_inline, or make the tail call in its caller."
    VARIABLE = "If it never changes after loading, declare it const volatile."
    FORGOTTEN = (
        "Pass the constant itself, and no variable that is volatile or has its address taken."
    )
    PAST_THE_END = "Raise max_entries, or mend the key."
    LOADER = (
        "Load it with CAP_BPF and CAP_PERFMON on Linux 5.5 or later, with bpf_jit_harden below 2."
    )
    UNKNOWN = "Audit its object file, which says more."


_CAUSES = {
    From.ARGUMENT: Cause.ARGUMENT,
    From.VARIABLE: Cause.VARIABLE,
    From.FORGOTTEN: Cause.FORGOTTEN,
}


@dataclass(frozen=True)
class Prediction:
    jump: str
    why: str
    maps: tuple[int, ...] = ()  # by id; empty if they are unknown
    keys: tuple[int, ...] = ()  # likewise
    cause: Cause = Cause.NONE
    is_final: bool = True  # a wider walk cannot improve it
    is_dead: bool = False
    is_spelled_out: bool = False  # each key is a constant in the code
    has_one_slot: bool = False  # one map and one constant key, which x86-64 makes a direct jump
    is_unfilled: bool = False  # the JIT's bytes show a direct site whose slot is empty


UNREACHED = Prediction(DEPENDS, "no path reaches it, so the verifier may remove it", is_dead=True)
TOO_COMPLEX = Prediction(DEPENDS, "on the verifier: the program is too complex to follow here")


def only_path_by_path(direct: Prediction) -> Prediction:
    """Weaken a "direct" that holds only while paths are kept apart.

    A verifier that joins paths where they meet loses such a key, and one build of 7.3 does.
    """
    why = "on the kernel: direct if its verifier keeps all paths apart, as that of Linux 6.12 does"
    return replace(direct, jump=DEPENDS, why=why, has_one_slot=False)


def _keys(arrivals: Sequence[Arrival]) -> tuple[int, ...]:
    """Return the slots that the keys may select, by their lower 32 bits. Empty if unknown."""
    keys: set[int] = set()
    for arrival in arrivals:
        if (found := values.possible(alu.truncate(arrival.key, 32))) is None:
            return ()
        keys |= found
    return tuple(sorted(keys)) if len(keys) <= values.MAX_CONSTANTS else ()


def _maps(arrivals: Sequence[Arrival]) -> tuple[int, ...]:
    known = [each.map.ids for each in arrivals if isinstance(each.map, Maps)]
    return tuple(sorted(frozenset().union(*known))) if len(known) == len(arrivals) else ()


def _witnesses(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Return the arrivals that the verifier surely sees, provided that it sees the site at all.

    So a setting that guards all of them alike casts no doubt on any.
    """
    guards = set.intersection(
        *({d.edge for d in each.doubts if d.origin.kind is From.SETTING} for each in arrivals)
    )
    return [a for a in arrivals if not a.blurred and all(d.edge in guards for d in a.doubts)]


def _blame(arrivals: Sequence[Arrival]) -> Provenance:
    """Return what an undecided site depends on."""
    origins = [each.key.origin for each in arrivals if isinstance(each.key, Scalar)]
    if all(each == values.PATHS for each in origins):
        origins += [doubt.origin for each in arrivals for doubt in each.doubts]
    telling = [each for each in origins if each != values.PATHS]
    origin = reduce(values.blamed, telling or [values.PATHS])
    if origin.kind in (From.SETTING, From.UNCLEAR):
        return origin
    return Provenance(
        From.UNCLEAR, f"what the verifier works out about a value that is {origin.text}"
    )


def _varying(key: Scalar) -> tuple[str, Cause]:
    if key.origin.kind in (From.UNCLEAR, From.SETTING, From.CONTEXT, From.LOOKUP):
        return "the key is not a constant", Cause.RUN_TIME
    return f"the key is {key.origin.text}", _CAUSES.get(key.origin.kind, Cause.RUN_TIME)


def _why_indirect(arrivals: Sequence[Arrival], size: int) -> tuple[str, Cause] | None:
    """Return the reason why the site is surely indirect, or None if that is not proved."""
    witnesses = _witnesses(arrivals)
    single = {a.map for a in witnesses if isinstance(a.map, Maps) and len(a.map.ids) == 1}
    if len(single) > 1:
        return f"paths with {len(single)} different maps share one call", Cause.TWO_MAPS
    # A key that varies proves it, either on every path or on one that the verifier surely sees.
    for group, quantifier in ((arrivals, all), (witnesses, any)):
        varying = [
            each.key if isinstance(each.key, Scalar) and spans.several(each.key.open) else None
            for each in group
        ]
        if quantifier(varying):
            return _varying(next(filter(None, varying)))
    seen = {first for each in witnesses for first, _, _ in values.as_scalar(each.key).open}
    if len(seen) > 1:
        return "paths with different constant keys are merged into one call", Cause.MERGED
    if size and (past := [key for key in seen if key >= size]):
        return _past_the_end(past[0], size), Cause.PAST_THE_END
    if size and all(values.as_scalar(each.key).low >= size for each in arrivals):
        return f"every key is past the end of an array of {size}", Cause.PAST_THE_END
    return None


def _past_the_end(key: int, size: int) -> str:
    if key & bpf.U32 < size:
        return f"the key {key:#x} has bits set above the 32 that select the slot"
    return f"the key {key & bpf.U32} is past the end of an array of {size}"


def predict(
    arrivals: Sequence[Arrival], shapes: Mapping[int, MapShape], is_exact: bool
) -> Prediction:
    if not arrivals:
        return UNREACHED
    maps, keys = _maps(arrivals), _keys(arrivals)
    sizes = [shapes[each].max_entries if each in shapes else 0 for each in maps]
    size = sizes[0] if len(maps) == 1 else 0
    constants = {each.key for each in arrivals if isinstance(each.key, int)}
    is_spelled_out = all(isinstance(each.key, int) for each in arrivals)

    def predicted(jump: str, why: str, cause: Cause = Cause.NONE, *, is_final: bool) -> Prediction:
        spelled_out = is_spelled_out or cause in (Cause.MERGED, Cause.FORGOTTEN)
        return Prediction(jump, why, maps, keys, cause, is_final or is_exact, False, spelled_out)

    if is_spelled_out and len(constants) == 1 and len(maps) == 1:
        if not size:
            return predicted(DEPENDS, "on the size that the loader gives the map", is_final=True)
        if (key := min(constants)) >= size:
            return predicted(INDIRECT, _past_the_end(key, size), Cause.PAST_THE_END, is_final=True)
        return replace(predicted(DIRECT, "one constant key", is_final=True), has_one_slot=True)
    if proof := _why_indirect(arrivals, size):
        # A join may have let in keys that no path has, or lost track of which there are.
        seen = {constant & bpf.U32 for constant in constants}
        is_complete = proof[1] not in (Cause.MERGED, Cause.TWO_MAPS) or seen == set(keys)
        if len(maps) > 1 and proof[1] is not Cause.TWO_MAPS:
            proof = f"{proof[0]}, and paths with different maps lead here", proof[1]
        return predicted(INDIRECT, *proof, is_final=is_complete and bool(maps))
    if not maps and all(not isinstance(each.map, Maps) for each in arrivals):
        return predicted(DEPENDS, "on a map that this file does not define", is_final=False)
    origin = _blame(arrivals)
    is_setting = all(
        isinstance(each.key, Scalar) and each.key.origin.kind is From.SETTING for each in arrivals
    )
    why = f"on {origin.text}"
    if is_setting and not keys:
        why += ": direct if the loader leaves one constant key below max_entries"
    return predicted(DEPENDS, why, is_final=is_setting and not keys)
