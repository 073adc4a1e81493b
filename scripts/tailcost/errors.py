# SPDX-License-Identifier: GPL-2.0
"""Errors and warnings that are meant for the user."""

import sys

EXIT_SLOWER = 1
EXIT_UNUSABLE = 2


class TailcostError(Exception):
    """Input or arguments that cannot be used. The message names the cause."""


def printable(text: str) -> str:
    """Spell out control characters, so that text from a file cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(message: str) -> None:
    lines = "\n          ".join(map(printable, message.split("\n")))
    print(f"tailcost: {lines}", file=sys.stderr)
