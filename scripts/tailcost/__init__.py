# SPDX-License-Identifier: GPL-2.0
"""Reads, replays and compares the results of test_progs."""

from tailcost.moved import keep_names

keep_names(
    __name__,
    {
        **{name: f"results.{name}" for name in ("figures", "records", "subject")},
        **{name: f"jit.{name}" for name in ("hop", "listing", "x86")},
        "relocate": "replay.plan",
        "vet": "replay.vet",
        "verdict": "compare.tables",
    },
)
