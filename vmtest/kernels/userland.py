# SPDX-License-Identifier: GPL-2.0
"""busybox and the suite for a guest of another architecture, from Debian's packages for it."""

import os
from pathlib import Path

from tailcost import project
from vmtest import tools
from vmtest.arch import Arch
from vmtest.errors import VmtestError, say
from vmtest.kernels import cache, debian

# Not a newer suite: trixie's libelf.a lacks eu_search_tree_init(), and so does not link.
SUITE = "bookworm"
PACKAGES = (
    "busybox-static",
    "libc6-dev",
    "linux-libc-dev",
    "libbpf-dev",
    "libelf-dev",
    "zlib1g-dev",
)
SECTION = "userland"


def sysroot(arch: Arch, packages: tuple[str, ...] = PACKAGES) -> Path:
    """A folder with these packages unpacked. What they depend on is not fetched."""

    def fill(entry: Path) -> None:
        say(f"fetching busybox and libraries for {arch.name} from Debian {SUITE}")
        for deb in debian.fetch(SUITE, arch, packages, entry):
            tools.run(["dpkg-deb", "--extract", deb, entry])
            deb.unlink()

    return cache.entry(SECTION, f"{arch.name}-{cache.digest(SUITE, packages)}", fill)


def compiler_flags(arch: Arch, root: Path) -> tuple[str, str]:
    """Those that put the sysroot's headers, and its libraries, before the compiler's own."""
    triplet = arch.toolchain.rstrip("-")
    libraries = root / "usr/lib" / triplet
    return (
        f"-isystem {root}/usr/include/{triplet} -isystem {root}/usr/include",
        f"--sysroot={root} -B{libraries} -L{libraries}",
    )


def busybox(arch: Arch) -> Path:
    return sysroot(arch) / "bin/busybox"


def suite(arch: Arch) -> Path:
    """Cross-build the static test_progs in the cache, or bring that build up to date."""
    compiler = tools.require(arch.tool("gcc"))
    if any(character.isspace() for character in str(cache.root())):
        raise VmtestError(
            f"make cannot work in {cache.root()}. Set TAILCOST_CACHE to a path without spaces."
        )
    headers, libraries = compiler_flags(arch, sysroot(arch))
    # An installed tailcost keeps the Makefile under another name, so that nothing else is rebuilt.
    makefile = "Makefile" if (project.ROOT / "Makefile").exists() else "suite.mk"
    with cache.workspace(SECTION, f"suite-{arch.name}-{cache.digest(project.ROOT)}") as folder:
        binary = folder / "test_progs-static"
        if not binary.exists():
            say(f"building the suite for {arch.name}")
        variables = {
            "O": folder,
            "CC": compiler.name,
            "LIBBPF_CFLAGS": headers,
            "LDFLAGS": libraries,
            "LIBBPF_STATIC_LIBS": "-lbpf -lelf -lz",
            "PCAP_LIBS": "",
        }
        jobs = len(os.sched_getaffinity(0))
        settings = [f"{name}={value}" for name, value in variables.items()]
        command = ["make", "-s", f"-j{jobs}", "-f", makefile, *settings, "static"]
        tools.run(command, cwd=project.ROOT, env={"MAKEFLAGS": ""})
    return binary
