# SPDX-License-Identifier: GPL-2.0
"""The errors of vmtest.sh itself, and how it prints them."""

import sys
import textwrap

from tailcost.errors import TailcostError

EXIT_SKIP = 125  # what `git bisect run` reads as "cannot test this one"


class VmtestError(TailcostError):
    """A kernel could not be found, built or booted."""


class NotOfferedError(VmtestError):
    """One site has no such version, or cannot be asked. The next one may have it."""


def say(message: str) -> None:
    """Print progress or an error to stderr. stdout belongs to the guest and the results."""
    prefix = "vmtest: "
    print(
        prefix + textwrap.indent(message, " " * len(prefix)).lstrip(), file=sys.stderr, flush=True
    )
