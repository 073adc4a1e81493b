# SPDX-License-Identifier: GPL-2.0
"""Estimates the kernel memory that an object's maps take, so that a guest can be given enough."""

from pathlib import Path

from tailcost.audit import btf, elf, maps, objects
from tailcost.audit.code import MapShape, UnusableError

# The types that are one block of values: the plain, prog, per-CPU and map-holding arrays.
ARRAYS = {2, 3, 6, 12}
RING_BUFFERS = {27, 31}  # their max_entries is a number of bytes
# What any other map adds to each entry at most: a hash's element header and two buckets.
OVERHEAD = 96


def _padded(size: int) -> int:
    return max(8, -(-size // 8) * 8)


def _of_map(shape: MapShape) -> int:
    if shape.type in RING_BUFFERS:
        return shape.max_entries
    beside_value = 0 if shape.type in ARRAYS else _padded(shape.key_size) + OVERHEAD
    return shape.max_entries * (_padded(shape.value_size) + beside_value)


def of_maps(path: Path) -> int:
    """In bytes, on one CPU, with every map full and the global data.

    0 for a file that is no usable object: whatever loads it says what is wrong with it.
    """
    if path.stat().st_size > objects.MAX_SIZE:
        return 0
    try:
        file = elf.Elf(path.read_bytes())
        found = maps.definitions(file, btf.Types(file.named(".BTF")))
    except UnusableError:
        return 0
    variables = (symbol.size for symbol in file.symbols if symbol.type == elf.STT_OBJECT)
    return sum(_of_map(each.shape) for each in found.values()) + sum(variables)
