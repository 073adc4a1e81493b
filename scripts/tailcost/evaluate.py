# SPDX-License-Identifier: GPL-2.0
"""The one call that vmtest makes once it has booted its kernels."""

from collections.abc import Sequence

from tailcost import survey
from tailcost.booted import BootedKernel, Request
from tailcost.compare import verdict


def evaluate(kernels: Sequence[BootedKernel], request: Request) -> int | None:
    """Replay the kernels' JIT output, add the times to their results files, and print the outcome.

    With patches or a baseline that is a verdict, and its exit status is returned. Otherwise it is a
    survey, which has no status of its own.
    """
    if request.patch_titles or request.baseline:
        return verdict.judge_kernels(kernels, request).value
    survey.print_survey(kernels, request)
    return None
