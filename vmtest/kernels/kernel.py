# SPDX-License-Identifier: GPL-2.0
"""A bootable kernel, and how one is taken out of packages."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from vmtest import tools
from vmtest.arch import Arch
from vmtest.errors import VmtestError
from vmtest.kernels import changed_code, image, kconfig

MODULES = ("veth",)
VMLINUX = "vmlinux.pvh"  # in the cache entry of a kernel from Debian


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
    # The image's contents, for emulation, where unpacking them would be a third of the boot.
    vmlinux: Path | None = None

    @classmethod
    def from_entry(cls, folder: Path, origin: str | None = None) -> Self:
        """Read a cache entry: vmlinuz, any modules and remarks, and where they came from."""
        origin = origin or (folder / "origin").read_text()
        modules = tuple(sorted(path for path in folder.glob("*.ko") if path.stem in MODULES))
        remarks = folder / "remarks"
        lines = remarks.read_text(errors="replace").splitlines() if remarks.exists() else []
        vmlinux = next(folder.glob(VMLINUX), None)
        return cls(folder / "vmlinuz", origin, modules, tuple(lines), vmlinux=vmlinux)

    @cached_property
    def config(self) -> kconfig.Config:
        """The configuration of a kernel that was built here."""
        return kconfig.load(self.image.with_name("config"))

    @cached_property
    def changes(self) -> list[changed_code.Changed]:
        """The code that its patches have changed."""
        return changed_code.load(self.image.parent)

    @property
    def release(self) -> str:
        return image.read(self.image).release

    @property
    def arch(self) -> Arch:
        return image.read(self.image).arch


def check_entry(folder: Path) -> None:
    image.read(folder / "vmlinuz")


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
        image.copy_unpacked(images[0], entry / "vmlinuz", origin)
        for path in files:
            module, is_module, compression = path.name.partition(".ko")
            if is_module and module in MODULES:
                packed = path.rename(entry / path.name)
                if compression:
                    tools.run([image.UNPACKERS[compression], "-dq", packed])
    (entry / "origin").write_text(origin)
