# SPDX-License-Identifier: GPL-2.0
"""The types of the records' fields. Their bounds keep a damaged file from costing much."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_BYTES = 16 << 20  # of one function's code: the verifier's million instructions, with room

Source = Literal["native", "replay", "insns"]
Number = Annotated[float, Meta(ge=-1e18, le=1e18)]
Count = Annotated[int, Meta(ge=0, le=10**18)]
U32 = Annotated[int, Meta(ge=0, lt=1 << 32)]
Address = Annotated[str, Meta(pattern=r"\A[0-9a-f]{1,16}\Z")]
Hex = Annotated[str, Meta(pattern=r"\A(?:[0-9a-f]{2})*+\Z", max_length=2 * MAX_BYTES)]


class Record(Struct, tag_field="type"):
    """One line of a results file."""
