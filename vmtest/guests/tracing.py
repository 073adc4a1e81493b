# SPDX-License-Identifier: GPL-2.0
"""Finds which of a patch's code ran, from QEMU's log of the instructions that it translated.

QEMU translates a run of instructions up to the next jump when a guest first gets there. So the
kernel needs no instrumentation, but a guest under KVM leaves no trace.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence

from tailcost.suites import Coverage, Unreached
from vmtest import arch
from vmtest.kernels.changed_code import Changed

LOG = "trace"
PAGE = 4096  # the most by which a run of instructions can start before one of ours
# Each instruction has a line with its address. Without Capstone, QEMU prints a run's bytes in hex.
INSTRUCTION = re.compile(r"^0x([0-9a-f]+):[^\n]*((?:\s+OBJD-T: [0-9a-f]+)*)", re.MULTILINE)


def qemu_options(changes: Iterable[Changed]) -> list[str]:
    """Return the options that make QEMU log the changed code, and little else."""
    spans: list[list[int]] = []
    for address in sorted({address for each in changes for address in each.addresses}):
        if spans and address - spans[-1][1] < 4 * PAGE:
            spans[-1][1] = address
        else:
            spans.append([max(address - PAGE, 0), address])
    ranges = ",".join(f"{first:#x}..{last:#x}" for first, last in spans)
    return ["-d", "in_asm", "-dfilter", ranges, "-D", LOG] if spans else []


def executed(log: str) -> set[int]:
    addresses: set[int] = set()
    for address, undecoded in INSTRUCTION.findall(log):
        size = len("".join(undecoded.replace("OBJD-T:", "").split())) // 2
        addresses.update(range(int(address, 16), int(address, 16) + max(size, 1)))
    return addresses


def _as_ranges(lines: Sequence[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(lines)), lambda pair: pair[1] - pair[0])
    spans = ([line for _, line in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _option_to_build(change: Changed, built_for: arch.Arch) -> str:
    for other in arch.ALL.values():
        if other is not built_for and change.file.startswith(f"{other.folder}/"):
            return f"--arch {other.name}"
    if change.file.startswith("arch/") and not change.file.startswith(f"{built_for.folder}/"):
        return ""
    return " ".join(f"--config {option}" for option in change.options)


def coverage(
    changes: Sequence[Changed], ran: Collection[int], built_for: arch.Arch = arch.X86_64
) -> Coverage:
    unreached, lines_run = [], 0
    not_run: dict[str, list[int]] = {}
    # A stub or a weak default often changes along with the function that is used in its place.
    reached = {each.name for each in changes if any(address in ran for address in each.addresses)}
    for change in changes:
        if change.name not in reached:
            what = f"{change.name} in {change.file}" if change.name else change.file
            built = bool(change.addresses)
            option = "" if built else _option_to_build(change, built_for)
            unreached.append(Unreached(what, built, option))
            continue
        for line, addresses in change.lines.items():
            if any(address in ran for address in addresses):
                lines_run += 1
            else:
                not_run.setdefault(change.file, []).append(line)
    places = [f"{file}:{_as_ranges(lines)}" for file, lines in not_run.items()]
    return Coverage(unreached, places, lines_run, sum(len(change.lines) for change in changes))
