# SPDX-License-Identifier: GPL-2.0
"""Runs the benchmarks that are named, or all of them, one at a time."""

import sys
import tempfile
from pathlib import Path

from bench import accuracy, audit, doubt, mutants, objects, profiling, speed
from tailcost.errors import TailcostError

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(speed.suite, speed.experiments, speed.boot, speed.guests, speed.reading, speed.patch),
        *(
            accuracy.twins,
            accuracy.fidelity,
            doubt.doubt,
            accuracy.reruns,
            accuracy.verdicts,
            objects.stages,
            profiling.profile,
        ),
        speed.against,
        audit.audit,
        mutants.mutants,
        mutants.false_alarms,
    )
}


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"bench: no benchmark {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
    failed = False
    for name in names or BENCHMARKS:
        try:
            with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
                for result in BENCHMARKS[name](Path(scratch)):
                    print(f"{name:13}{result}", flush=True)
        except TailcostError as error:
            print(f"bench: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:]).replace(",", " ").split()))
