# SPDX-License-Identifier: GPL-2.0
"""The cache of kernels, sources and build folders, which several runs may share."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from vmtest import tools
from vmtest.errors import say

SECTIONS = ("kernels", "sources", "builds", "apt")
DAY = 24 * 3600

_until_exit = ExitStack()


def root() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TAILCOST_CACHE") or Path(caches, "tailcost")).absolute()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _lock(name: str, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    path = root() / "locks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run that is using the cache ({name})")
            fcntl.flock(file, mode)
        yield


def hold() -> None:
    """Keep prune() away for as long as this process lives."""
    _until_exit.enter_context(_lock("prune", fcntl.LOCK_SH))


@contextmanager
def workspace(section: str, name: str) -> Iterator[Path]:
    """A folder that is changed in place, by one run at a time."""
    path = root() / section / name
    with _lock(f"{section}-{name}"):
        path.mkdir(parents=True, exist_ok=True)
        path.touch()
        yield path


def entry(section: str, name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that never changes. It is filled aside and renamed, so it is whole or absent."""
    path = root() / section / name
    aside = path.with_name(f".{name}.partial")
    with _lock(f"{section}-{name}"):
        if not path.exists():
            shutil.rmtree(aside, ignore_errors=True)  # left by a run that was killed
            aside.mkdir(parents=True)
            try:
                fill(aside)
                aside.rename(path)
            finally:
                shutil.rmtree(aside, ignore_errors=True)
        path.touch()
    return path


def _entries() -> list[Path]:
    return [path for section in SECTIONS for path in sorted((root() / section).glob("*"))]


def _idle_days(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / DAY


def print_entries() -> None:
    print(f"{root()}:")
    for path in _entries():
        size = tools.run(["du", "-sh", path]).split()[0]
        print(f"{size:>7}  unused for {_idle_days(path):3.0f} days  {path.relative_to(root())}")


def prune(days: float) -> None:
    with _lock("prune"):
        for path in _entries():
            if _idle_days(path) >= days:
                # Renamed first, so that an interruption leaves no entry half removed.
                doomed = path.with_name(f".{path.name}.{os.getpid()}.pruned")
                shutil.rmtree(path.rename(doomed))
                print(f"removed {path.relative_to(root())}")
