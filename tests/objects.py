# SPDX-License-Identifier: GPL-2.0
"""Builds the sample objects, and runs tailcall_object on them."""

import re
from functools import cache

from experiments import figures, new_folder
from support import DATA, ROOT, run, test_progs

TEST = "tailcall_object"


@cache
def built(name, *defines):
    path = new_folder() / f"{name}.bpf.o"
    multiarch = run("cc", "-print-multiarch").stdout.strip()
    options = ["-g", "-O2", "--target=bpf", "-idirafter", f"/usr/include/{multiarch}"]
    # Without the checkout's path in it, an object is the same bytes on every machine.
    options += [f"-ffile-prefix-map={ROOT}=.", *(f"-D{define}" for define in defines)]
    run("clang", *options, "-c", DATA / f"objects/{name}.c", "-o", path)
    return path


def measure(*options, file=None, status=0, budget=0.01):
    """Returns the results file, or the output of a run that was to fail."""
    results = new_folder() / "results"
    options = [f"--set={o}" if re.match(r"\w+=", str(o)) else o for o in options]
    done = test_progs(
        *("-t", TEST, "--object", file or built("stages"), *options),
        *("--budget", budget, "--results", results),
        status=status,
    )
    assert not status or not figures(results, TEST)
    return done.stdout + done.stderr + results.read_text(errors="replace") if status else results


def stages(results, variant="stages"):
    return [case.split("/")[-1] for case in figures(results, TEST) if f"{variant}/stage" in case]
