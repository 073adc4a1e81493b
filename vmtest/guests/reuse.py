# SPDX-License-Identifier: GPL-2.0
"""Keeps a boot for the next run that would repeat it exactly, as a patch's base does."""

import shutil
from pathlib import Path

from vmtest import tools
from vmtest.guests.qemu import PORTS, Machine
from vmtest.kernels import cache

SECTION = "boots"


def name_of(machine: Machine, image: Path, archive: Path, arguments: str) -> str:
    """Return a boot's name in the cache: a hash of all that goes into it.

    The archive's files are hashed and not the archive, since that holds their dates.
    """
    root = archive.with_name("root")
    files = sorted(path for path in root.rglob("*") if path.is_file())
    return cache.digest(
        cache.file_digest(tools.require(machine.arch.qemu)),
        cache.file_digest(image),
        machine.command(Path(), archive, arguments),
        [(path.relative_to(root), cache.file_digest(path)) for path in files],
    )


def _copy_ports(source: Path, target: Path) -> None:
    for port in PORTS:
        shutil.copy(source / port, target)


def restore(name: str, scratch: Path) -> bool:
    if kept := cache.find(SECTION, name):
        _copy_ports(kept, scratch)
    return kept is not None


def keep(name: str, scratch: Path) -> None:
    cache.entry(SECTION, name, lambda entry: _copy_ports(scratch, entry))
