# SPDX-License-Identifier: GPL-2.0
"""How often --patch gives the right verdict. MUTANTS=NAME,... in the environment picks some."""

import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench import arm64_mutations
from bench.measure import VMTEST, Result
from bench.mutations import MUTANTS as X86_MUTANTS
from bench.mutations import Mutant
from tailcost.errors import TailcostError
from vmtest.kernels.resolve import resolve
from vmtest.kernels.source import Source

MUTANTS = (*X86_MUTANTS, *arm64_mutations.MUTANTS)
AIMS = {
    "broken": "broken mutants that were called broken",
    "slower": "slower mutants whose row was called slower",
    "harmless": "harmless mutants that passed",
    "unreached": "mutants out of reach that were called undecided",
    "fix": "fixes that passed as fixes",
}


def _chosen() -> list[Mutant]:
    names = os.environ.get("MUTANTS", "").replace(",", " ").split()
    if unknown := set(names) - {mutant.name for mutant in MUTANTS}:
        raise TailcostError(f"no mutant {', '.join(unknown)}. See benchs/bench/*mutations.py.")
    return [mutant for mutant in MUTANTS if mutant.name in names or not names]


def _try(mutant: Mutant, scratch: Path) -> subprocess.CompletedProcess[str]:
    source, patch = resolve(f"build:v{mutant.series}"), scratch / f"{mutant.name}.diff"
    assert isinstance(source, Source)
    patch.write_text(mutant.diff(source.read))
    tree = source.path
    if mutant.undoes:
        tree = scratch / "linux"
        source.copy_to(tree)
        for name, text in mutant.texts(source.read).items():
            (tree / name).write_text(text)
    return subprocess.run(
        [
            *VMTEST,
            f"--arch={mutant.arch}",
            "-k",
            tree,
            "--patch",
            patch,
            "-o",
            scratch / mutant.name,
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def _is_right(mutant: Mutant, status: int, output: str) -> bool:
    """Whether a mutant got its verdict. The status is not enough: the reason must be right too."""
    verdict = " ".join(output.partition("\nPatch:")[0].split())
    if mutant.kind == "harmless":
        return status == 0 and "\nFixes:" not in output
    if mutant.kind == "fix":
        return status == 0 and "\nFixes:" in output
    if mutant.kind == "unreached":
        return status == 125 and bool(re.search(r"not built|never ran|not in this build", verdict))
    if mutant.kind == "slower":
        return status == 1 and bool(re.search(rf"(?m)^ *{mutant.row} .* slower", output))
    return status == 1 and "got slower" not in verdict


def mutants(scratch: Path) -> Iterator[Result]:
    """Run --patch on each mutant and count the right verdicts. Print a wrong one in full."""
    chosen = _chosen()
    right: Counter[str] = Counter()
    for mutant in chosen:
        start = time.monotonic()
        done = _try(mutant, scratch)
        is_right = _is_right(mutant, done.returncode, done.stdout)
        right[mutant.kind] += is_right
        if not is_right:
            print(done.stdout or done.stderr, flush=True)
        remark = f"s, status {done.returncode}: {'right' if is_right else 'WRONG'}"
        yield Result(f"  {mutant.kind}: {mutant.name}", time.monotonic() - start, remark)
    for kind, total in Counter(mutant.kind for mutant in chosen).items():
        yield Result(AIMS[kind], right[kind], f"of {total}", at_least=total)


def false_alarms(scratch: Path) -> Iterator[Result]:
    """Verdicts on a harmless patch whose code differs. VERDICTS=N sets how many."""
    (mutant,) = (each for each in MUTANTS if each.name == "test-by-cmp")
    total, right = int(os.environ.get("VERDICTS", "20")), 0
    for _ in range(total):
        done = _try(mutant, scratch)
        if _is_right(mutant, done.returncode, done.stdout):
            right += 1
        else:
            print(done.stdout or done.stderr, flush=True)
    yield Result(
        "verdicts on one harmless patch that were ok", right, f"of {total}", at_least=total
    )
