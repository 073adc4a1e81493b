# SPDX-License-Identifier: GPL-2.0
"""tailcost profile."""

import contextlib
from pathlib import Path

from tailcost import results, snapshot
from tailcost.arguments import ProfileOptions
from tailcost.errors import TailcostError, warn
from tailcost.profile import export, reader, text

DEFAULT_SECONDS = 10


def _names_results(word: str) -> bool:
    """Tell results from a program's name, a pin and a folder of pins."""
    path = Path(word)
    with contextlib.suppress(OSError):  # a pin cannot be opened as a file
        if path.is_dir():
            return any(path.rglob("*.jsonl"))
        return word.endswith(".jsonl") or path.is_fifo() or results.is_results_file(path)
    return False


def _runs(options: ProfileOptions) -> list[results.Run]:
    paths = [Path(word) for word in options.inputs if _names_results(word)]
    if not paths:
        flags = [f"--seconds={options.seconds or DEFAULT_SECONDS}"] + ["--misses"] * options.misses
        return [snapshot.take(options.inputs, flags)]
    if len(paths) < len(options.inputs) or options.seconds or options.misses:
        raise TailcostError(
            f"{paths[0]} is a recording. --seconds, --misses and the names of programs "
            "are for sampling this machine."
        )
    runs = list(results.read(paths))
    profiled = list(filter(reader.has_profile, runs))
    if not profiled:
        raise TailcostError(
            f"there is no profile in {reader.listed(options.inputs)}. "
            "Record one with: test_progs --snapshot FILE --seconds 10"
        )
    if others := [str(run.path) for run in runs if not reader.has_profile(run)]:
        warn(f"left out, for holding no profile: {reader.listed(others)}.")
    return profiled


def run(options: ProfileOptions) -> int:
    usage = reader.add_up(_runs(options))
    if options.json:
        export.print_json(usage)
    elif options.csv:
        export.print_csv(usage)
        for note in (*text.miss_remarks(usage), *usage.notes):
            warn(note)
    else:
        text.print_usage(usage, lines=options.lines)
    return 0
