# SPDX-License-Identifier: GPL-2.0
"""Runs GNU as on text that may come from anyone, confined by scripts/sketch/confine.c."""

import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tailcost import project
from tailcost.errors import TailcostError

TIME_LIMIT = 5  # seconds, for all the runs on one text together
OPENS_FILE = 100  # the exit status that confine.c gives an attempt to read a file
FLAGS = ("--64", "-msyntax=intel", "-mnaked-reg", "--fatal-warnings")
MAX_MESSAGE = 300  # characters


def _run(folder: Path, text: str, symbols: Mapping[str, int], deadline: float) -> tuple[int, str]:
    """Assemble into folder/out.o. Returns the exit status and the first message."""
    program = shutil.which("as")
    if not program:
        raise TailcostError("a sketch needs GNU as: install the package binutils.")
    defined = [f"--defsym={name}={value:#x}" for name, value in symbols.items()]
    # A file and not a pipe, so that the limit on a file's size also ends a flood of messages.
    with (folder / "messages").open("w+", errors="replace") as messages:
        status = subprocess.run(
            [program, *FLAGS, *defined, "-o", "out.o"],
            input=text.encode(),
            stdout=subprocess.DEVNULL,
            stderr=messages,
            cwd=folder,
            env={"LD_PRELOAD": "./confine.so"},
            timeout=deadline - time.monotonic(),
            check=False,
        ).returncode
        messages.seek(0)
        lines = (line.strip() for line in messages if "Assembler messages" not in line)
        return status, next(filter(None, lines), "")[:MAX_MESSAGE]


def _complaint(path: Path, status: int, message: str) -> str:
    if status == OPENS_FILE:
        return f"{path} reads another file, which a sketch may not. Paste that file's text in."
    if not message:
        crash = f"the assembler crashes on it ({signal.strsignal(abs(status))})"
        message = "it is far too large" if status == -signal.SIGXFSZ else crash
    return f"{path} does not assemble: {message.replace('{standard input}', str(path))}"


def assemble(path: Path, text: str, variants: Iterable[Mapping[str, int]]) -> Iterator[bytes]:
    """One ELF object for each set of predefined symbols. The path is only for messages."""
    library = project.binary("confine.so")
    deadline = time.monotonic() + TIME_LIMIT
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / library.name).symlink_to(library)  # LD_PRELOAD splits a path at a space
        try:
            # The loader only warns if it cannot preload, so first see that reading is refused.
            status, message = _run(folder, '.include "/dev/null"\n', {}, deadline)
            if status != OPENS_FILE:
                cause = message or "it is linked statically, or is not GNU as"
                raise TailcostError(f"cannot confine the assembler, so {path} is not read: {cause}")
            for symbols in variants:
                status, message = _run(folder, text, symbols, deadline)
                if status:
                    raise TailcostError(_complaint(path, status, message))
                yield (folder / "out.o").read_bytes()
        except subprocess.TimeoutExpired:
            raise TailcostError(
                f"{path} takes over {TIME_LIMIT} s to assemble, the limit for a sketch."
            ) from None
