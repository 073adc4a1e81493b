# SPDX-License-Identifier: GPL-2.0
"""Errors and warnings that are meant for the user."""

import os
import signal
import sys
import traceback
from collections.abc import Callable

EXIT_REGRESSION = 1
EXIT_UNUSABLE = 2


class TailcostError(Exception):
    """Input or arguments that cannot be used. The message names the cause."""


def printable(text: str) -> str:
    """Spell out control characters, so that text from a file cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(message: str) -> None:
    lines = "\n          ".join(map(printable, message.split("\n")))
    print(f"tailcost: {lines}", file=sys.stderr)


def status_of(command: Callable[[], int], complain: Callable[[str], None], on_error: int) -> int:
    """Run a command's main function, print any error, and return the exit status.

    Python would end an uncaught exception with status 1, which our callers read as a regression.
    """
    if sys.stdout is None:
        complain("standard output is closed. To discard it, use > /dev/null.")
        return on_error
    try:
        status = command()
        sys.stdout.flush()
    except TailcostError as error:
        complain(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:
        traceback.print_exc()
    else:
        return status
    return on_error
