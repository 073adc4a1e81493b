# SPDX-License-Identifier: GPL-2.0
"""Writes a file so that it is whole or as it was, however the process ends."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """A link is followed, and a device or a pipe is simply written to."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    # One name, so that the next write clears away what a killed one left.
    aside = target.with_name(f".{target.name}.partial")
    try:
        aside.unlink(missing_ok=True)
        with aside.open("xb") as file:
            file.write(data)
        aside.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if aside.exists():
            aside.unlink()
