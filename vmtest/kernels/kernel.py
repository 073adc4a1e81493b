# SPDX-License-Identifier: GPL-2.0
"""A bootable kernel, and how one is taken out of packages."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vmtest import tools
from vmtest.errors import VmtestError

MODULES = ("veth",)
UNPACKERS = {".xz": "xz", ".zst": "zstd", ".gz": "gzip"}

# Documentation/arch/x86/boot.rst: setup_sects, syssize, the magic number and kernel_version.
SETUP_HEADER = struct.Struct("<497xB2xI10x4s8xH")
SECTOR = 512


@dataclass(frozen=True)
class Selftests:
    """The tail call tests of the tree that a kernel was built from."""

    module: Path | None  # test_bpf.ko, if it can run its tail call tests alone
    runner: Path | None  # a folder with upstream's test_progs and its BPF objects
    problem: str = ""  # why there is no runner


@dataclass(frozen=True)
class Kernel:
    """A bzImage, with the modules and tests that belong to it."""

    image: Path
    origin: str
    modules: tuple[Path, ...] = ()
    remarks: tuple[str, ...] = ()  # what a reader of the verdict should know about the build
    selftests: Selftests | None = None

    @classmethod
    def from_entry(cls, folder: Path, origin: str | None = None) -> Self:
        """Read a cache entry: vmlinuz, any modules and remarks, and where they came from."""
        origin = origin or (folder / "origin").read_text()
        modules = tuple(sorted(path for path in folder.glob("*.ko") if path.stem in MODULES))
        remarks = folder / "remarks"
        lines = remarks.read_text(errors="replace").splitlines() if remarks.exists() else []
        return cls(folder / "vmlinuz", origin, modules, tuple(lines))

    @property
    def release(self) -> str:
        return read_release(self.image)


def read_release(image: Path, name: str | None = None) -> str:
    """Read what uname -r will say from a bzImage's header. Errors call the file by name."""
    name = name or str(image)
    with image.open("rb") as file:
        head = file.read(0x10000).ljust(SETUP_HEADER.size, b"\0")
    setup_sectors, paragraphs, magic, version_at = SETUP_HEADER.unpack_from(head)
    if magic != b"HdrS":
        hint = " From a build, give arch/x86/boot/bzImage." if head.startswith(b"\x7fELF") else ""
        raise VmtestError(f"{name} is not a kernel: no x86 bzImage, .deb or source tarball.{hint}")
    if image.stat().st_size < (setup_sectors + 1) * SECTOR + (paragraphs - 1) * 16:
        raise VmtestError(f"{name} is a kernel image that was cut short.")
    return head[version_at + SECTOR :].split(b"\0")[0].split(b" ")[0].decode(errors="replace")


def check_entry(folder: Path) -> None:
    """Raise an error unless a cache entry holds a whole kernel image."""
    read_release(folder / "vmlinuz")


def _regular_files(root: Path) -> list[Path]:
    """List the files below root. Links are left out, since a package's could lead anywhere."""
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return sorted(path for path in paths if not path.is_symlink())


def unpack_debs(debs: Iterable[Path], entry: Path, origin: str) -> None:
    """Fill a cache entry with the image and the few modules that a guest loads."""
    with tempfile.TemporaryDirectory(dir=entry) as scratch:
        # Each package gets its own folder, so that one cannot write through another's links.
        for number, deb in enumerate(debs):
            tools.run(["dpkg-deb", "--extract", deb.absolute(), Path(scratch, str(number))])
        files = _regular_files(Path(scratch))
        images = [path for path in files if path.name.startswith("vmlinuz")]
        if not images:
            raise VmtestError(
                f"{origin} holds no kernel image.\n"
                "From Debian's 6.19 on, the image is in linux-binary-*, not linux-image-*."
            )
        read_release(images[0], origin)
        shutil.move(images[0], entry / "vmlinuz")
        for path in files:
            module, is_module, compression = path.name.partition(".ko")
            if is_module and module in MODULES:
                packed = path.rename(entry / path.name)
                if compression:
                    tools.run([UNPACKERS[compression], "-dq", packed])
    (entry / "origin").write_text(origin)
