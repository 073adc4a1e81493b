# SPDX-License-Identifier: GPL-2.0
"""Errors and warnings that are meant for the user."""

import sys


class TailcostError(Exception):
    """Input or arguments that cannot be used. The message names the cause."""


def printable(text: str) -> str:
    """Spell out control characters, so that text from a file cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(message: str) -> None:
    print(f"tailcost: {printable(message)}", file=sys.stderr)
