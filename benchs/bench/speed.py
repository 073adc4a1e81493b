# SPDX-License-Identifier: GPL-2.0
"""How long the commands take. Guests are emulated, as on a machine without KVM."""

import itertools
import os
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

from bench.measure import TAILCOST, TEST_PROGS, VMTEST, Result, timed
from bench.mutations import MUTANTS
from tailcost import results
from tailcost.project import ROOT
from tailcost.results import subject
from vmtest import tools
from vmtest.guests import qemu
from vmtest.kernels.kernel import Kernel
from vmtest.kernels.resolve import resolve
from vmtest.kernels.source import Source

DEBIAN = [word for series in ("5.10", "6.1", "6.12", "7.2", "7.3") for word in ("-k", series)]
TURNS = 11
REBOOT = "rdinit=/reboot -- -f"
BARE_QEMU = ("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "512")
BARE_ARGUMENTS = f"quiet panic=-1 {REBOOT}"


def suite(_scratch: Path) -> Iterator[Result]:
    usage = timed(TEST_PROGS, "-t", "tailcall_cost")
    yield Result("test_progs -t tailcall_cost", usage.seconds, "s", at_most=20)
    yield Result("  its memory", usage.megabytes, "MB", at_most=100)


def _usual_reach(results_path: Path) -> float:
    """Return the median reach of the intervals of the costs per call, in percent."""
    found = (f for each in subject.group(results.read([results_path])) for f in each.figures)
    return statistics.median(
        100 * max(abs(bound / f.value - 1) for bound in f.interval)
        for f in found
        if f.fields.is_per_call and f.fields.key and f.interval and not f.is_count
    )


def against(scratch: Path) -> Iterator[Result]:
    """Time this tree in turn with the commit that $AGAINST names."""
    revision, theirs = os.environ.get("AGAINST", "792763e"), scratch / "theirs"
    theirs.mkdir()
    timed("git", "archive", "-o", scratch / "tree.tar", revision)
    timed("tar", "-xf", scratch / "tree.tar", cwd=theirs)
    timed("env", "-u", "TAILCOST_OUTPUT", "make", "-j2", "all", "tools", cwd=theirs)
    (theirs / ".venv").symlink_to(ROOT / ".venv")
    timed(*VMTEST, *DEBIAN, "--", "true")
    survey = ["vmtest.sh", "--accel=tcg", *DEBIAN, "--retpoline=on,off", "-o"]
    for what, turns, (program, *arguments) in (
        ("test_progs -t tailcall_cost", 5, ["test_progs", "-t", "tailcall_cost", "--results"]),
        ("five kernels in two modes", 3, survey),
    ):
        seconds, reaches = defaultdict(list), defaultdict(list)
        for turn, tree in itertools.product(range(turns), (theirs, ROOT)):
            out = scratch / f"{program}-{tree.name}-{turn}"
            seconds[tree].append(timed(tree / program, *arguments, out, cwd=tree).seconds)
            reaches[tree].append(_usual_reach(out))
        old, new = (statistics.median(seconds[tree]) for tree in (theirs, ROOT))
        yield Result(f"{what}: {new:.1f} s against {old:.1f} s", new / old, "x", at_most=0.7)
        old, new = (statistics.median(reaches[tree]) for tree in (theirs, ROOT))
        yield Result(f"  its intervals, which were ±{old:.1f}%", new, "%", at_most=max(old, 2))


def experiments(_scratch: Path) -> Iterator[Result]:
    usage = timed(TEST_PROGS, "-t", "traffic,dispatch,spread")
    yield Result("test_progs -t traffic,dispatch,spread", usage.seconds, "s", at_most=90)


def boot(scratch: Path) -> Iterator[Result]:
    """Against QEMU on the same image, with an initramfs of busybox alone that reboots at once."""
    kernel = resolve("v5.10")
    assert isinstance(kernel, Kernel)
    (scratch / "reboot").symlink_to(tools.require("busybox"))
    tools.run(["cpio", "-oL", "--format=newc", "-O", "bare"], stdin="reboot", cwd=scratch)
    machine = qemu.Machine(kvm=False, icount=False, interactive=False, append=REBOOT, timeout=0)
    commands = (
        [*VMTEST, "-k", "v5.10", "--", "true"],
        [*BARE_QEMU, "-kernel", kernel.image, "-initrd", "bare", "-append", BARE_ARGUMENTS],
        machine.command(kernel.image, scratch / "bare", ""),
    )
    turns = [[timed(*command, cwd=scratch).seconds for command in commands] for _ in range(TURNS)]
    bare, tuned = (statistics.median(turn[0] / turn[n] for turn in turns) for n in (1, 2))
    yield Result("vmtest.sh -k v5.10 -- true", bare, "x bare QEMU", at_most=1.3)
    yield Result("  against QEMU with our options", tuned, "x")


def guests(scratch: Path) -> Iterator[Result]:
    timed(*VMTEST, *DEBIAN, "--", "true")
    usage = timed(*VMTEST, "-k", "v5.10", "-o", scratch)
    yield Result("vmtest.sh -k v5.10", usage.seconds, "s", at_most=20)
    usage = timed(*VMTEST, *DEBIAN, "--retpoline=on,off", "-o", scratch)
    yield Result("five kernels in two modes", usage.seconds, "s", at_most=120)
    arm64 = ("--arch=arm64", "-k", "v6.1", "-k", "v6.12")
    timed(*VMTEST, *arm64, "--", "true")
    usage = timed(*VMTEST, *arm64, "-o", scratch)
    yield Result("vmtest.sh --arch arm64 -k v6.1 -k v6.12", usage.seconds, "s", at_most=40)


def _seconds_to_open(report: Path) -> float:
    """Time how long a browser takes until the page is on the screen and takes a click."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.monotonic()
        page.goto(report.as_uri())
        page.locator("nav a").first.click(trial=True)
        return time.monotonic() - start


def reading(scratch: Path) -> Iterator[Result]:
    timed(*VMTEST, "-k", "v6.12", "-o", scratch / "guest")
    text = next(scratch.glob("guest/*.jsonl")).read_text()
    files = [scratch / f"{number}.jsonl" for number in range(100)]
    for number, path in enumerate(files):
        path.write_text(text.replace('"kernel":"', f'"kernel":"{number}-'))
    few, many = (timed(TAILCOST, "show", *files[:count]) for count in (10, 100))
    yield Result("show on 100 files: time", many.seconds / few.seconds, "x 10 files", at_most=10)
    yield Result("  memory", many.megabytes / few.megabytes, "x 10 files", at_most=10)
    usage = timed(TAILCOST, "report", "-o", scratch / "report.html", *files[:20])
    yield Result("report on 20 files", usage.seconds, "s", at_most=10)
    usage = timed(TAILCOST, "report", "-o", scratch / "report.html", *files)
    yield Result("report on 100 files", usage.seconds, "s", at_most=15)
    seconds = statistics.median(_seconds_to_open(scratch / "report.html") for _ in range(5))
    yield Result("  to open it", seconds, "s", at_most=3)


def patch(scratch: Path) -> Iterator[Result]:
    """Verdicts on a new copy of the tree, with an empty cache, and after an edit to the patch."""
    source, tree, diff = resolve("build:v6.12"), scratch / "linux", scratch / "my.diff"
    assert isinstance(source, Source)
    source.copy_to(tree)
    os.sync()
    cache = f"TAILCOST_CACHE={scratch / 'cache'}"
    command = ("env", cache, *VMTEST, "-k", tree, "--patch", diff)
    mutants = {mutant.name: mutant for mutant in MUTANTS}
    diff.write_text(mutants["jump-on-equal"].diff(source.read))
    yield Result("--patch on a new 6.12 tree", timed(*command).seconds, "s", at_most=600)
    diff.write_text(mutants["test-by-cmp"].diff(source.read))
    yield Result("  after an edit to the JIT", timed(*command).seconds, "s")
    built = timed(*command)
    yield Result("  of which the verdict, without the rebuild", built.seconds, "s", at_most=75)
