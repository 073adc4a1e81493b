# SPDX-License-Identifier: GPL-2.0
"""tailcost: runs one of the commands."""

import sys

from tailcost import arguments
from tailcost.errors import EXIT_UNUSABLE, status_of, warn


def main() -> int:
    args = arguments.parse(sys.argv[1:])
    from tailcost.commands import COMMANDS  # --help need not wait for SciPy

    return COMMANDS[args.command](args)


if __name__ == "__main__":
    sys.exit(status_of(main, warn, EXIT_UNUSABLE))
