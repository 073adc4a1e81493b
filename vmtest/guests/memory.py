# SPDX-License-Identifier: GPL-2.0
"""How much memory a guest gets. QEMU takes from the host only what the guest touches."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

LEAST = 128  # MiB, like every size here. Debian's kernels do not boot in much less.
USUAL = 512
# tailcall_object keeps copies of the maps, and the kernel frees one load's while the next is made.
COPIES_OF_MAPS = 4
UNITS = {"k": 2**-10, "": 1, "m": 1, "g": 2**10, "t": 2**20}


def of_this_machine() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20


def parse(text: str) -> int:
    """Read a size as QEMU takes it, such as 2G. A bare number is in MiB."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if not found:
        raise ValueError(f"takes a size such as 2G or 768M, not {text!r}")
    size = round(float(found[1]) * UNITS[found[2] or ""])
    if not LEAST <= size <= of_this_machine():
        raise ValueError(
            f"takes a size from {LEAST}M to this machine's {of_this_machine()}M, "
            f"and {text.strip()} is {size}M"
        )
    return size


def for_maps(objects: Sequence[Path]) -> int:
    """What the maps of these objects need, up to half of this machine's memory."""
    # Imported late, since only --object needs the ELF reader.
    from tailcost.audit import sizes

    total = sum(map(sizes.of_maps, objects))
    return min(COPIES_OF_MAPS * total >> 20, of_this_machine() // 2)


def for_guest(initramfs: Path, maps: int) -> int:
    """Return the default size of a guest's memory.

    The kernel holds the archive and its unpacked files at once, and the tmpfs that takes those
    may fill only half of the memory.
    """
    return max(USUAL, USUAL // 2 + 4 * (initramfs.stat().st_size >> 20)) + maps
