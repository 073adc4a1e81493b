# SPDX-License-Identifier: GPL-2.0
"""Kernel source trees. They are only read: a build works on a copy."""

import re
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from vmtest import tools
from vmtest.arch import X86_64
from vmtest.errors import VmtestError, say
from vmtest.kernels import cache, mirror
from vmtest.kernels.version import Version

JIT = X86_64.jit
OLDEST = (4, 19)


class Source(ABC):
    """A kernel source tree: a folder, or a commit in a git repository."""

    def __init__(self, path: Path, origin: str) -> None:
        self.path = path.resolve()
        self.origin = origin
        self.arch = X86_64  # what it is to be built for

    @abstractmethod
    def read(self, name: str) -> str:
        """Return the text of one file, or an empty string if the tree has no such file."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a text that changes whenever the source does."""

    @abstractmethod
    def copy_to(self, copy: Path) -> None:
        """Make a folder equal to the source. Unchanged files keep their mtime, for make."""

    def version(self) -> Version:
        """Read the version from the Makefile. Refuse what is no kernel tree, or is too old."""
        fields = dict(re.findall(r"^(\w+) *= *(\S*)", self.read("Makefile")[:1000], re.MULTILINE))
        text = "{}.{}.{}{}".format(
            *(
                fields.get(name, "")
                for name in ("VERSION", "PATCHLEVEL", "SUBLEVEL", "EXTRAVERSION")
            )
        )
        version = Version.of_release(text)
        if not version or not self.read(JIT):
            raise VmtestError(f"{self.origin} is not a kernel tree: it needs a Makefile and {JIT}.")
        if version.series < OLDEST:
            raise VmtestError(
                f"{self.origin} is Linux {version.tag}; the suite needs 4.19 or later."
            )
        return version


class Folder(Source):
    """A tree as it is on disk, with any uncommitted changes."""

    def read(self, name: str) -> str:
        path = self.path / name
        return path.read_text(errors="replace") if path.is_file() else ""

    def fingerprint(self) -> str:
        return cache.digest(mirror.states(self.path))

    def copy_to(self, copy: Path) -> None:
        if copy.is_relative_to(self.path):
            raise VmtestError(
                f"the cache is inside {self.path}; set TAILCOST_CACHE to another place."
            )
        mirror.update(self.path, copy)


class Commit(Source):
    """One revision of a git repository, whose index and work tree stay as they are."""

    def __init__(self, path: Path, revision: str) -> None:
        super().__init__(path, f"{path}@{revision}")
        query = ["rev-parse", "--verify", "--quiet", "--short=12", "--end-of-options"]
        found = tools.attempt(["git", "-C", path, *query, f"{revision}^{{commit}}"])
        if found.returncode:
            cause = tools.tail(found.stderr, 1) or "no such revision"
            raise VmtestError(f"cannot read {self.origin}: {cause}")
        self.commit = found.stdout.strip()
        self.origin = f"{self.path.name} at {self.commit}"
        prefix = self._git("rev-parse", "--show-prefix")
        self.tree = self._git("rev-parse", f"{self.commit}:{prefix}")

    def _git(self, *arguments: str) -> str:
        return tools.run(["git", "-C", self.path, *arguments]).strip()

    def read(self, name: str) -> str:
        return tools.attempt(
            ["git", "-C", self.path, "cat-file", "blob", f"{self.tree}:{name}"]
        ).stdout

    def fingerprint(self) -> str:
        return self.tree

    def copy_to(self, copy: Path) -> None:
        index = copy.with_name("index")
        index.with_suffix(".lock").unlink(missing_ok=True)  # stale: the workspace is locked
        env = {
            "GIT_DIR": self._git("rev-parse", "--absolute-git-dir"),
            "GIT_WORK_TREE": str(copy),
            "GIT_INDEX_FILE": str(index),
        }
        plain = [f"core.{name}=false" for name in ("sparseCheckout", "splitIndex", "fsmonitor")]
        git = ["git", *(word for setting in plain for word in ("-c", setting))]
        for step in (
            ["read-tree", "--reset", self.tree],
            ["clean", "-qfdx"],
            ["update-index", "-q", "--ignore-missing", "--refresh"],
            ["checkout-index", "--all", "--force", "--index"],
        ):
            tools.run([*git, *step], cwd=copy, env=env)


def describe_folder(path: Path) -> str:
    """Return a tree's name, with its commit if it is a git repository."""
    name = path.resolve().name
    if not (path / ".git").exists():
        return name
    git = ["git", "--no-optional-locks", "-C", str(path)]
    commit = tools.attempt([*git, "rev-parse", "--verify", "--short=12", "HEAD"]).stdout.strip()
    if not commit:
        return name
    dirty = tools.attempt([*git, "status", "--porcelain", "--untracked-files=no"]).stdout
    return f"{name} at {commit}" + (" with changes" if dirty else "")


def unpack_tarball(tarball: Path, entry: Path, origin: str) -> None:
    """Unpack a source tarball into a cache entry.

    GNU tar refuses ".." and never writes through an archive's links, so nothing lands outside it.
    """
    say(f"unpacking {tarball.name}")
    scratch = entry / "unpacked"
    scratch.mkdir()
    tools.run(
        [
            "tar",
            "--extract",
            "--no-same-owner",
            "--no-same-permissions",
            "-C",
            scratch,
            "--file",
            tarball.absolute(),
        ],
        env={"TAR_OPTIONS": "", "XZ_DEFAULTS": "--threads=0"},
    )
    tops = list(scratch.iterdir())
    top = tops[0] if len(tops) == 1 and not tops[0].is_symlink() else scratch
    Folder(top, origin).version()
    top.rename(entry / "tree")
    shutil.rmtree(scratch, ignore_errors=True)
    (entry / "origin").write_text(origin)


def unpack_source_deb(deb: Path, entry: Path, origin: str) -> None:
    """Unpack the tarball inside one of Debian's linux-source packages into a cache entry."""
    scratch = entry / "package"
    tools.run(["dpkg-deb", "--extract", deb.absolute(), scratch])
    tarball = next(scratch.glob("usr/src/linux-source-*.tar.*"), None)
    if not tarball:
        raise VmtestError(f"{origin} holds no source tarball.")
    unpack_tarball(tarball, entry, origin)
    shutil.rmtree(scratch)


def from_entry(entry: Path) -> Folder:
    return Folder(entry / "tree", (entry / "origin").read_text())


def check_entry(entry: Path) -> None:
    from_entry(entry).version()
