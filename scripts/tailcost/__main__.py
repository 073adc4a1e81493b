# SPDX-License-Identifier: GPL-2.0
"""tailcost: runs a command, and turns its errors into one line and a status."""

import os
import signal
import sys

from tailcost import arguments
from tailcost.errors import EXIT_UNUSABLE, TailcostError, warn


def main() -> int:
    args = arguments.parse(sys.argv[1:])
    try:
        from tailcost.commands import COMMANDS  # --help need not wait for SciPy

        status = COMMANDS[args.command](args)
        sys.stdout.flush()
    except TailcostError as error:
        warn(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    else:
        return status
    return EXIT_UNUSABLE


if __name__ == "__main__":
    sys.exit(main())
