# SPDX-License-Identifier: GPL-2.0
"""Reads the earlier results that `vmtest.sh --baseline` judges a kernel against."""

from collections.abc import Sequence
from pathlib import Path

from tailcost import results
from tailcost.errors import TailcostError
from tailcost.results import subject
from tailcost.results.case import COST_TEST
from tailcost.results.cpu import X86_64, arch_name
from tailcost.results.subject import Subject


def read(path: Path, arch: str = X86_64) -> list[Subject]:
    """Return one subject for each kernel and retpoline mode in a results file or folder."""
    subjects = subject.group(results.read([path]))
    if not any(graph.has_code for each in subjects for graph in each.graphs.values()):
        raise TailcostError(f"{path} holds no JIT output to replay. Make it with -k KERNEL -o DIR.")
    if not (own := [each for each in subjects if each.facts.arch == arch]):
        theirs = arch_name(subjects[0].facts.arch)
        raise TailcostError(f"{path} holds results for {theirs}. Add --arch {theirs}.")
    return own


def dynamic_jump(kernel: Subject | None) -> str | None:
    """Return the jump that a dynamic key got, which shows the retpoline mode whatever the label."""
    graphs = kernel.graphs.values() if kernel else ()
    jumps = (g.jump for g in graphs if (g.test, g.key) == (COST_TEST, "dynamic"))
    return next((jump for jump in jumps if jump != "unknown"), None)


def choose(baseline: Sequence[Subject], jump: str | None, name: str) -> Subject:
    """Pick the subject whose dynamic jump is that of the kernel or mode called name."""
    matching = [each for each in baseline if not jump or dynamic_jump(each) in {jump, None}]
    if not matching:
        theirs = ", ".join(f"{each.name} has a {dynamic_jump(each)} jump" for each in baseline)
        raise TailcostError(
            f"the baseline is of another retpoline mode: {theirs}, and {name} a {jump} jump.\n"
            "Make both with the same --retpoline."
        )
    if len(matching) > 1:
        raise TailcostError("the baseline holds several kernels. Name one of its files.")
    return matching[0]
