# SPDX-License-Identifier: GPL-2.0
"""The JIT diff between any two subjects, as data for the page's script."""

import itertools
from collections.abc import Sequence
from typing import Any

from tailcost import jit
from tailcost.errors import printable
from tailcost.jit.listing import Line, listing, why_missing
from tailcost.results.figures import KEYS
from tailcost.results.subject import Subject


def _for_key(subjects: Sequence[Subject], key: str) -> dict[str, Any]:
    """Kernels share a few shapes of code, so only those are diffed."""
    shapes: dict[tuple[Line, ...], int] = {}
    sides: list[dict[str, Any]] = []
    for subject in subjects:
        capture = subject.captures.get(key)
        if capture and (lines := tuple(listing(capture))):
            shape = shapes.setdefault(lines, len(shapes))
            sides.append({"shape": shape, "jump": printable(capture.jump)})
        else:
            sides.append({"missing": printable(why_missing(capture))})
    rows = {
        f"{shapes[a]},{shapes[b]}": [list(map(printable, pair.cells)) for pair in jit.pairs(a, b)]
        for a, b in itertools.product(shapes, repeat=2)
    }
    return {"sides": sides, "rows": rows}


def between_all(subjects: Sequence[Subject]) -> dict[str, Any] | None:
    keys = {key: found for key in KEYS if (found := _for_key(subjects, key))["rows"]}
    return {"names": [printable(each.name) for each in subjects], "by_key": keys} if keys else None
