# SPDX-License-Identifier: GPL-2.0
"""Builds a kernel with Kbuild, in a folder of the cache that makes the next build incremental."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from vmtest import tools
from vmtest.arch import X86_64, Arch
from vmtest.errors import VmtestError, say
from vmtest.kernels import cache, changed_code, kconfig
from vmtest.kernels.kernel import Kernel, check_entry
from vmtest.kernels.patches import Patch, changed_files
from vmtest.kernels.source import Source

NEEDED = ("gcc", "make", "bc", "bison", "flex")
PROGRESS_EVERY = 15  # seconds
FIRST_ERROR = re.compile(r"\berror:|\bError:|undefined reference|No space left|not found|\*\*\*")

MAKE_VARIABLES = (
    "ARCH={arch.name}",
    "LOCALVERSION=",
    # Old trees assume the defaults of the compilers of their day. A tree's own flags come
    # later and win. -w, because the host tools turn every new warning into an error.
    "CC={arch.toolchain}gcc -std=gnu11{arch.compiler_flags}",
    "HOSTCC=gcc -std=gnu11 -fcommon -w",
    # The user and host end up in results files, which people mail around.
    "KBUILD_BUILD_USER=tailcost",
    "KBUILD_BUILD_HOST=tailcost",
)

# Workarounds for old trees: a file, the text in it that shows the need, and make variables to add.
QUIRKS = (
    # Until 1d489151e9f9, objtool fails on the empty objects of binutils 2.36 and later.
    # Such trees use objtool only to validate stack frames, so it can be turned off.
    ("tools/objtool/elf.c", 'WARN("missing symbol table")', ("CONFIG_STACK_VALIDATION=",)),
)

# bpf_throw() needs BTF, and debug information for the whole kernel is slow to build. So only these
# files get it: they hold the programs' context types, and the kfuncs registered with bpf_throw().
BTF_FILES = ("kernel/bpf/btf.o", "kernel/bpf/helpers.o", "kernel/trace/bpf_trace.o")
SMALL_BTF = ("DEBUG_CFLAGS=",)

# --selftests sets these options. Such a build keeps the test module and the BTF beside its image.
TESTS_CONFIG = {"CONFIG_TEST_BPF": "m", "CONFIG_DEBUG_INFO_BTF": "y"}
TEST_MODULE, BTF = "test_bpf.ko", "vmlinux.btf"
# On a CPU with ITS, 6.12 warns of a W^X violation when it gives a module's second indirect call its
# thunk. Without the list of those calls they keep their retpolines. The JIT's code is unaffected.
TRIM_MODULE = ("--strip-debug", "--remove-section=.retpoline_sites")

# Environment variables that would change our build. The user's own kernel builds, or a make that
# runs us, may have set them.
FOREIGN_VARIABLES = re.compile(
    r"KBUILD_.*|KCONFIG_.*|K\w*FLAGS|MAKE.*|CROSS_COMPILE|LLVM.*|O|OUTPUT|V"
)


class BuildError(VmtestError):
    def __init__(self, message: str, first_error: str) -> None:
        super().__init__(message)
        self.first_error = first_error


def make_variables(arch: Arch) -> tuple[str, ...]:
    return *(each.format(arch=arch) for each in MAKE_VARIABLES), *arch.make_variables


def switches_retpolines_at_boot(source: Source) -> bool:
    """Whether a boot option can turn the JIT's retpolines off.

    Since 87c87ecd00c5 the JIT tests the CPU feature, and before that the config option.
    """
    return "X86_FEATURE_RETPOLINE" in source.read(source.arch.jit)


def _can_have_exceptions(source: Source) -> bool:
    """Whether the tree has bpf_throw(), and pahole is there to make the BTF that it needs."""
    return "bpf_jit_supports_exceptions" in source.read(source.arch.jit) and bool(
        shutil.which("pahole")
    )


def _only_for(objects: Sequence[str], flags: str) -> str:
    return f"$(if $(filter {' '.join(objects)},$@),{flags})"


@dataclass(frozen=True)
class Workspace:
    """A build folder in the cache: a copy of the source, and the objects of the last build."""

    path: Path
    arch: Arch
    variables: tuple[str, ...]
    with_line_tables: Sequence[str] = ()  # objects, by their paths in the tree

    @property
    def tree(self) -> Path:
        return self.path / "src"

    @property
    def objects(self) -> Path:
        return self.path / "obj"

    def _debug_flags(self) -> list[str]:
        """Return the make variables that give single objects debug information."""
        for_btf = BTF_FILES if set(SMALL_BTF) <= set(self.variables) else ()
        if not for_btf and "CONFIG_DEBUG_INFO=y" in self._dot_config():
            return []  # every object has it
        traced = [name for name in self.with_line_tables if name not in for_btf]
        # Splitting leaves only the line table in the object, so the BTF stays that of the base.
        line_table = _only_for(traced, "-gdwarf-4 -gsplit-dwarf")
        return [
            f"CFLAGS_KERNEL={_only_for(for_btf, '-gdwarf-4')}{line_table}",
            f"AFLAGS_KERNEL={_only_for(traced, '-gdwarf-4')}",
        ]

    def _dot_config(self) -> str:
        path = self.objects / ".config"
        return path.read_text() if path.exists() else ""

    def _variables(self) -> list[str]:
        variables = [*self.variables, *self._debug_flags()]
        for name, sign, more in QUIRKS:
            if (self.tree / name).exists() and sign in (self.tree / name).read_text():
                variables += more
        return variables

    def check_out(self, source: Source, patches: Sequence[Patch]) -> list[str]:
        """Copy the source here and patch it. Return a line for each hunk that needed fuzz."""
        if re.search(r"[\s:]", str(self.path)):
            raise VmtestError(
                f"Kbuild cannot work in {self.path}.\n"
                "Set TAILCOST_CACHE to a path without spaces or colons."
            )
        for folder in (self.tree, self.objects):
            folder.mkdir(exist_ok=True)
        source.copy_to(self.tree)
        remarks = []
        for number, patch in enumerate(patches, 1):
            which = f"patch {number}, " if len(patches) > 1 else ""
            remarks += [which + hunk for hunk in patch.apply(self.tree)]
        return remarks

    def make(self, target: str, log: Path) -> None:
        run_make(self.tree, [f"O={self.objects}", *self._variables(), target], log, top=self.tree)

    def make_patched(self, originals: dict[str, str], entry: Path, log: Path) -> "Workspace":
        """Build the image, and save in the entry where the patched code lies in it.

        Only a build shows which objects use a header, so the first one may have to be repeated.
        """
        finder = changed_code.Finder(self.tree, self.objects, originals)
        workspace = replace(self, with_line_tables=finder.find_objects())
        workspace.make(workspace.arch.image, log)
        if not set(needed := finder.find_objects()) <= set(workspace.with_line_tables):
            workspace = replace(self, with_line_tables=needed)
            workspace.make(workspace.arch.image, log)
        finder.save(entry)
        return workspace

    def keep_for_selftests(self, entry: Path, log: Path) -> None:
        """Copy the test module and the BTF to the kernel's entry, before a build replaces them."""
        self.make("modules", log)
        module = next(self.objects.glob(f"lib/**/{TEST_MODULE}"))
        tools.run([self.arch.tool("objcopy"), *TRIM_MODULE, module, entry / TEST_MODULE])
        only_btf = ["--output-target=binary", "--only-section=.BTF"]
        tools.run([self.arch.tool("objcopy"), *only_btf, self.objects / "vmlinux", entry / BTF])

    def configure(
        self, config: kconfig.Config, extra: kconfig.Config, version: object, log: Path
    ) -> None:
        """Write .config from tinyconfig and config, unless it is up to date.

        extra is the part of config that the user asked for. It is an error if Kconfig drops any of
        that.
        """
        stamp, dot_config = self.path / "configured", self.objects / ".config"
        key = cache.digest(config, version)
        current = stamp.exists() and stamp.read_text() == key and dot_config.exists()
        # Kconfig drops an option whose tool is missing, and that may have been installed since.
        if current and not kconfig.unmet(extra, kconfig.load(dot_config)):
            return
        stamp.unlink(missing_ok=True)
        self.make("tinyconfig", log)
        # Our options go last, since in a Kconfig choice the last one named wins.
        tiny = {k: v for k, v in kconfig.load(dot_config).items() if k not in config}
        dot_config.write_text(kconfig.render(tiny | config))
        self.make("olddefconfig", log)
        if dropped := kconfig.unmet(extra, kconfig.load(dot_config)):
            raise VmtestError(
                f"Kconfig did not accept {', '.join(dropped)}.\n"
                "Add what that depends on, or check the name."
            )
        stamp.write_text(key)


@contextmanager
def open_workspace(
    source: Source, extra: kconfig.Config, variables: tuple[str, ...] = ()
) -> Iterator[Workspace]:
    """Lock the build folder of this source and config, and make it if it is new."""
    others = () if source.arch is X86_64 else (source.arch.name,)
    with cache.workspace("builds", cache.digest(source.path, extra, *others)) as path:
        yield Workspace(path, source.arch, variables or make_variables(source.arch))


def run_make(folder: Path, arguments: Sequence[str], log: Path, *, top: Path) -> None:
    """Run make with its output in a log. If it fails, raise BuildError with the first error.

    The paths in that error are relative to top.
    """
    jobs = len(os.sched_getaffinity(0))
    env = {k: v for k, v in os.environ.items() if not FOREIGN_VARIABLES.fullmatch(k)}
    with (
        log.open("a") as file,
        tools.spawn(
            ["make", f"-j{jobs}", *arguments],
            cwd=folder,
            env=env | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
        ) as make,
    ):
        _wait_with_progress(make, log)
    if make.returncode:
        output = log.read_text(errors="replace").replace(f"{top}/", "")
        first = next(filter(FIRST_ERROR.search, output.splitlines()), tools.tail(output, 3))
        raise BuildError(f"the build failed:\n{first}\nThe log is {log}", first)


def _wait_with_progress(make: subprocess.Popen[bytes], log: Path) -> None:
    start = time.monotonic()
    while True:
        try:
            make.wait(PROGRESS_EVERY)
        except subprocess.TimeoutExpired:
            files = re.findall(r"^  CC +(\S+)", log.read_text(errors="replace"), re.MULTILINE)
            at = f", at {files[-1]}" if files else ""
            say(f"  {time.monotonic() - start:3.0f} s: {len(files)} files compiled{at}")
        else:
            return


def _origin(source: Source, patches: Sequence[Patch]) -> str:
    """Describe a build. A digest of the patches keeps the results of two series apart."""
    if not patches:
        return f"built from {source.origin}"
    count = "1 patch" if len(patches) == 1 else f"{len(patches)} patches"
    return f"built from {source.origin} + {count} ({cache.digest([p.diff for p in patches])[:7]})"


def build(source: Source, extra: kconfig.Config, patches: Sequence[Patch] = ()) -> Kernel:
    """Build a kernel, or take it from the cache.

    The kernels with and without the patches share one workspace, so they are built alike and the
    second build is incremental.
    """
    arch = source.arch
    for tool in (*NEEDED, arch.tool("gcc")):
        tools.require(tool)
    if extra.get("CONFIG_DEBUG_INFO_BTF") == "y":
        tools.require("pahole")
    version, origin = source.version(), _origin(source, patches)
    base, variables = kconfig.base(extra), make_variables(arch)
    if _can_have_exceptions(source):
        base |= kconfig.load(kconfig.FRAGMENTS / "exceptions.config")
        # Whoever asks for debug information gets all of it.
        if not any(name.startswith("CONFIG_DEBUG_INFO") for name in extra):
            variables += SMALL_BTF
    # In old trees, a kernel that has the interpreter starts with the JIT off.
    if "BPF_JIT_DEFAULT_ON" not in source.read("kernel/bpf/core.c"):
        base["CONFIG_BPF_JIT_ALWAYS_ON"] = "y"
    if (own := kconfig.FRAGMENTS / f"{arch.name}.config").exists():
        base |= kconfig.load(own)
    config = {k: v for k, v in base.items() if k not in extra} | kconfig.required(extra)
    for_selftests = TESTS_CONFIG.items() <= extra.items()
    compiler = tools.run([arch.tool("gcc"), "--version"])
    recipe = (config, variables, compiler, *(TRIM_MODULE if for_selftests else ()))
    inputs = cache.digest(recipe, source.fingerprint(), [patch.diff for patch in patches])
    name = f"{version}-built-{inputs}"

    def fill(entry: Path) -> None:
        with open_workspace(source, extra, variables) as workspace:
            log = workspace.path / f"{name}.log"
            say(f"building {version.tag} {origin.removeprefix('built ')}")
            remarks = workspace.check_out(source, patches)
            (entry / "remarks").write_text("\n".join(remarks), errors="replace")
            log.write_text("")
            workspace.configure(config, kconfig.required(extra), version.series, log)
            built = workspace
            if patches:
                originals = {name: source.read(name) for name in changed_files(patches)}
                built = workspace.make_patched(originals, entry, log)
            else:
                workspace.make(workspace.arch.image, log)
            shutil.copy(workspace.objects / arch.folder / "boot" / arch.image, entry / "vmlinuz")
            shutil.copy(workspace.objects / ".config", entry / "config")
            if for_selftests:
                built.keep_for_selftests(entry, log)

    kernel = Kernel.from_entry(cache.entry("kernels", name, fill, check_entry), origin)
    for remark in kernel.remarks:
        say(remark)
    return kernel
