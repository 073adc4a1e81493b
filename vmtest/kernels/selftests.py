# SPDX-License-Identifier: GPL-2.0
"""--selftests: builds a kernel, and its tree's test_progs with only the tail call tests in it."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vmtest import tools
from vmtest.arch import Arch
from vmtest.errors import VmtestError, say
from vmtest.kernels import build, cache, kconfig, userland
from vmtest.kernels.kernel import Kernel, Selftests
from vmtest.kernels.patches import Patch
from vmtest.kernels.source import Source

SELFTESTS = "tools/testing/selftests/bpf"
TEST = "prog_tests/tailcalls.c"
NEEDED = ("clang", "objcopy", "openssl", "pahole", "rsync")

# The parts of the tree that the selftests' Makefile reads, and large folders in them that it skips.
PARTS = ("Kbuild", "Makefile", "tools", "scripts", "include", "kernel/bpf")
NOT_COPIED = ("/tools/perf", "/include/dt-bindings", "/include/drm", "/include/sound")
# Files left by a build inside the user's tree. They were made from the code without the patches.
GENERATED = ("*.skel.h", "*.d", f"/{SELFTESTS}/tools", f"/{SELFTESTS}/test_progs", "tests.h")

# How a test names a BPF program: by its skeleton or its object file, which was NAME.o before 6.1.
PROGRAM = re.compile(r'"(\w+)\.(?:skel\.h|bpf\.o|o)"')
RUNNERS_PROGRAM = "btf_data"  # the runner takes its own BTF from this one

SHARED_LIBRARIES = ("libc6", "libelf1", "zlib1g")  # the Makefile links a libbpf.so in any case
NO_DISASSEMBLER = ("feature-llvm=0", "SKIP_LLVM=1")
MAKE_VARIABLES = (
    # Leave out other tests' skeletons, modules and helper programs. Some need a newer clang.
    "LSKELS=",
    "LSKELS_EXTRA=",
    "LSKELS_SIGNED=",
    "LINKED_SKELS=",
    "LIBARENA_SKEL=",
    "LIBARENA_ASAN_SKEL=",
    "TRUNNER_EXTRA_FILES=config",  # any file that exists: the list cannot be empty
    # bpftool's own BPF programs are not used here, and would need llvm-strip.
    "feature-clang-bpf-co-re=0",
    "LLVM_STRIP=true",
)

# This test pins the JIT's bytes. Upstream runs it from prog_tests/verifier.c, among many others.
JIT_TEST = "verifier_tailcall_jit"
JIT_TEST_ALONE = f"""#include <test_progs.h>
#include "{JIT_TEST}.skel.h"

void test_{JIT_TEST}(void) {{ RUN_TESTS({JIT_TEST}); }}
"""


def _disassembler() -> tuple[str, ...]:
    """Return the make variables that link LLVM's disassembler in, if it is installed."""
    if shutil.which("llvm-config"):
        headers = Path(tools.run(["llvm-config", "--includedir"]).strip())
        if (headers / "llvm-c/Disassembler.h").exists():
            return ("feature-llvm=1",)
    say(f"{JIT_TEST} will be skipped, since it needs the package llvm-dev")
    return NO_DISASSEMBLER


def _make_variables(arch: Arch) -> tuple[str, ...]:
    """For another architecture the runner is static, since its guest has no libraries."""
    if not arch.toolchain:
        return *MAKE_VARIABLES, *_disassembler()
    root = userland.sysroot(arch, (*userland.PACKAGES, *SHARED_LIBRARIES))
    flags = " ".join(userland.compiler_flags(arch, root))
    return (
        *MAKE_VARIABLES,
        *NO_DISASSEMBLER,
        f"ARCH={arch.name}",
        f"CROSS_COMPILE={arch.toolchain}",
        f"CC={arch.tool('gcc')} {flags}",
        f"CLANG_TARGET_ARCH=--target={arch.toolchain.rstrip('-')} --sysroot={root}",
        "LDLIBS=-static -lelf -lz -lrt -lpthread",
        "PKG_CONFIG=false",  # it would offer this machine's libpcap
        # The runner only needs this file to exist, and the host's own bpftool is built anyway.
        "TRUNNER_BPFTOOL=$(DEFAULT_BPFTOOL)",
    )


def _copy_parts(tree: Path, arch: Arch, copy: Path) -> None:
    """Copy the parts of a kernel tree that the BPF selftests need to build."""
    excluded = [f"--exclude={pattern}" for pattern in (*NOT_COPIED, *GENERATED)]
    tools.run(["rsync", "--archive", "--relative", *excluded, *PARTS, arch.folder, copy], cwd=tree)


def _remove_other_tests(folder: Path) -> None:
    """Delete all but the tail call tests. The Makefile builds every one, which takes minutes."""
    programs = {
        RUNNERS_PROGRAM,
        JIT_TEST,
        *PROGRAM.findall((folder / TEST).read_text(errors="replace")),
    }
    for path in (*folder.glob("prog_tests/*.c"), *folder.glob("progs/*.c")):
        is_needed = path.parent.name == "progs" and path.stem in programs
        if not is_needed and not path.name.startswith("tailcall"):
            path.unlink()
    if (folder / f"progs/{JIT_TEST}.c").exists():
        (folder / f"prog_tests/{JIT_TEST}.c").write_text(JIT_TEST_ALONE)


def _build_runner(
    source: Source, extra: kconfig.Config, patches: Sequence[Patch], kernel: Kernel
) -> Path:
    """Build upstream's test_progs, and return the cache entry that holds it.

    The build always starts from nothing, so that no object of another tree's tests can get into it.
    """
    built = kernel.image.parent
    compiler = tools.run(["clang", "--version"])
    variables = _make_variables(source.arch)
    name = f"{built.name}-{cache.digest(variables, compiler)}"

    def fill(entry: Path) -> None:
        say(f"building the selftests of {kernel.release} {kernel.origin.removeprefix('built ')}")
        copy = entry / "tree"
        with build.open_workspace(source, extra) as workspace:
            workspace.check_out(source, patches)
            _copy_parts(workspace.tree, source.arch, copy)
        log = workspace.path / f"{name}.log"
        log.write_text("")
        folder = copy / SELFTESTS
        _remove_other_tests(folder)
        arguments = [*variables, f"VMLINUX_BTF={built / build.BTF}", "test_progs"]
        build.run_make(folder, arguments, log, top=copy)
        # The test opens some of its programs' objects at run time.
        for path in (folder / "test_progs", *folder.glob("*.o")):
            if path.name == "test_progs" or (folder / f"progs/{_stem(path)}.c").exists():
                shutil.copy(path, entry)
        shutil.rmtree(copy)

    return cache.entry("selftests", name, fill)


def _stem(path: Path) -> str:
    return path.name.removesuffix(".o").removesuffix(".bpf")


def build_with_selftests(
    source: Source, extra: kconfig.Config, patches: Sequence[Patch] = ()
) -> Kernel:
    """Build a kernel and its tree's tail call tests.

    If only the tests fail to build, the kernel is still returned, with the reason.
    """
    if not source.read(f"{SELFTESTS}/{TEST}"):
        raise VmtestError(f"--selftests needs {SELFTESTS}/{TEST}, which {source.origin} lacks.")
    for tool in NEEDED:
        tools.require(tool)
    extra = kconfig.load(kconfig.FRAGMENTS / "selftests.config") | extra | build.TESTS_CONFIG
    extra |= kconfig.DISTRIBUTION  # JIT_TEST expects IBT
    kernel = build.build(source, extra, patches)
    module: Path | None = kernel.image.with_name(build.TEST_MODULE)
    if "test_suite" not in source.read("lib/test_bpf.c"):
        say("this tree's lib/test_bpf.c has no tail call tests that run alone, and is left out")
        module = None
    try:
        selftests = Selftests(module, _build_runner(source, extra, patches, kernel))
    except build.BuildError as error:
        say(str(error))
        selftests = Selftests(module, None, f"it does not build: {error.first_error}")
    return replace(kernel, selftests=selftests)
