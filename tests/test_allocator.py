# SPDX-License-Identifier: GPL-2.0
"""Replay learns where a kernel's allocator starts a function, and does the same."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import DATA
from tailcost import results
from tailcost.replay import runner
from tailcost.replay.allocator import allocator_of
from tailcost.replay.pieces import Allocator, Kind, Piece, Plan
from tailcost.replay.vet import BrokenError
from tailcost.results.graph import Code


def packed(sizes, preamble, random):
    """A graph whose functions lie as bpf_jit_binary_pack_alloc() would put them."""
    functions, chunk = [], 0xFFFFFFFFC0000000
    for size in sizes:
        image = (preamble + size + 3) & ~3
        room = (image + 8 + 16 + 63) & ~63
        start = chunk + 8 + (random.randrange(min(room - image - 8, 56)) & ~3) + preamble
        functions.append(Code(hex(start), "90" * size))
        chunk += room
    return SimpleNamespace(functions=functions)


@given(st.integers(20, 500), st.sampled_from([0, 5, 16]), st.randoms(use_true_random=True))
def test_the_cfi_preamble_is_learnt_from_the_addresses(size, preamble, random):
    graph = packed(range(size, size + 100), preamble, random)
    assert allocator_of([graph]) == Allocator(packed=True, align=4, preamble=preamble)


@given(st.lists(st.integers(20, 500), min_size=2, max_size=4), st.randoms(use_true_random=True))
def test_a_few_addresses_never_suggest_a_preamble_by_chance(sizes, random):
    assert allocator_of([packed(sizes, 0, random)]).preamble == 0


@given(st.randoms(use_true_random=True))
def test_functions_that_are_longer_than_a_page_can_be_packed(random):
    assert allocator_of([packed([5000, 6000, 7000], 0, random)]).packed


@pytest.mark.parametrize(("kernel", "is_packed"), [("5.10", False), ("6.12", True)])
def test_debians_kernels(kernel, is_packed):
    (run,) = results.read_file(DATA / f"format-1/{kernel}.jsonl")
    assert allocator_of(run.graphs) == Allocator(is_packed, align=4, preamble=0)


def test_the_runner_leaves_room_for_the_preamble():
    """With CFI, the kernel starts 150 bytes of code 24 to 36 bytes into a cache line."""
    # lea eax, [its own start]; and eax, 63; sub eax, 24; cmp eax, 13; sbb eax, eax; neg eax; ret
    code = bytearray.fromhex("8d05faffffff 83e03f 83e818 83f80d 19c0 f7d8 c3").ljust(150, b"\xcc")
    pieces = [Piece(Kind.FUNCTION, code), Piece(Kind.DATA, bytearray(8), place=8)]

    def sample(preamble):
        return runner.sample([Plan(Allocator(True, 4, preamble), pieces, 1, [(0, 1)])], 0.05)

    assert sample(16)
    with pytest.raises(BrokenError, match="wrong result"):
        sample(0)
