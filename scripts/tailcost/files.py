# SPDX-License-Identifier: GPL-2.0
"""Writes files by the rule in docs/commands.md. helpers/outfile.c does the same for test_progs."""

import os
import re
import shutil
from pathlib import Path

from tailcost.errors import TailcostError

HEAD_SIZE = 4096  # bytes, within which a file shows its kind


def _descriptor_link(path: Path) -> Path | None:
    """The link in /proc that the path leads to, as /dev/stdout and /dev/fd/N do."""
    for _ in range(40):  # the kernel's limit, which ends a loop of links
        path = Path(os.path.realpath(path.parent), path.name)
        if re.fullmatch(r"/proc/.*/fd/\d+", str(path)):
            return path
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def check_kind(path: Path, kind: str, signature: bytes) -> None:
    """Refuse a path that holds something other than an earlier file of this kind."""
    if path.is_block_device():
        raise TailcostError(f"cannot write {path}: it is a block device.")
    if not path.is_file() or _descriptor_link(path):
        return
    with path.open("rb") as file:
        head = file.read(HEAD_SIZE)
    if head and not re.match(signature, head, re.DOTALL):
        raise TailcostError(
            f"cannot write {path}: it exists, and is not {kind}. Choose another name."
        )


def _replace(target: Path, data: bytes) -> None:
    # Always the same name, so that the next write removes what a killed one left.
    aside = target.with_name(f".{target.name}.partial")
    try:
        aside.unlink(missing_ok=True)
        with aside.open("xb") as file:
            if target.exists():
                shutil.copymode(target, aside)
            file.write(data)
        aside.replace(target)
    finally:
        if aside.exists():
            aside.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    """A file gets all of the data or stays as it was. A descriptor, pipe or device is added to."""
    link = _descriptor_link(path)
    try:
        if link and link.is_relative_to(f"/proc/{os.getpid()}"):
            # Opening the link anew would forget the descriptor's offset and O_APPEND.
            with os.fdopen(int(link.name), "wb", closefd=False) as file:
                file.write(data)
        elif link or (path.exists() and not path.is_file()):
            with path.open("ab") as file:
                file.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
