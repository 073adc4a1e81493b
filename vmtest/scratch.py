# SPDX-License-Identifier: GPL-2.0
"""Temporary folders. One that a killed run leaves is removed by the next run."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "vmtest-"
# A file that the folder's owner keeps locked. The kernel drops the lock however that process ends.
LOCK = ".tailcost-lock"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Make a folder that is removed at the end of the block, or else by remove_abandoned()."""
    with tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as name:
        unnamed = Path(name, f"{LOCK}.new")
        with unnamed.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            unnamed.rename(Path(name, LOCK))  # only now, so that it is never seen unlocked
            yield Path(name)


def remove_abandoned() -> None:
    """Remove the temporary folders of this user's runs that were killed."""
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        # An error means that it is in use, has just gone, or is not one of these.
        with suppress(OSError):
            if path.lstat().st_uid == os.getuid():
                with (path / LOCK).open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path)
