# SPDX-License-Identifier: GPL-2.0
"""What tailcost profile costs the machine, and how true its share for the tail calls is."""

import json
import re
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.measure import TAILCOST, TEST_PROGS, VMTEST, Result, timed
from tailcost.errors import TailcostError
from tailcost.project import ROOT
from vmtest import tools

SAMPLES = ROOT / "tests/profile"
TC = 'SECTION="tc"'  # a repeated run of an XDP program would wait for RCU
PAIRS, LOADS = 9, 5
GUEST_RUNS = 100_000
PROGRAMS = 1000


class _Bench:
    """Builds the tests' chains, and runs commands while tests/profile/drive.c holds one."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.driver = scratch, scratch / "drive"
        flags = tools.run(["pkg-config", "--static", "--libs", "libbpf", "libelf", "zlib"]).split()
        timed("cc", "-D_GNU_SOURCE", "-static", SAMPLES / "drive.c", *flags, "-o", self.driver)

    def build(self, source: Path, *defines: str) -> Path:
        file = self.scratch / (re.sub(r"\W", "", "_".join((source.stem, *defines))) + ".o")
        include = f"/usr/include/{tools.run(['cc', '-print-multiarch']).strip()}"
        options = ["-g", "-O2", "--target=bpf", "-idirafter", include]
        timed("clang", *options, *(f"-D{each}" for each in defines), "-c", source, "-o", file)
        return file

    def drive(self, how: str, file: Path, *command: object) -> subprocess.CompletedProcess[str]:
        return _run(self.driver, how, file, *command)

    def time(self, how: str, file: Path, field: str, *command: object) -> float:
        """Return a field of GNU time for the command."""
        answer = self.scratch / "time"
        self.drive(how, file, "time", f"--format={field}", f"--output={answer}", *command)
        return float(answer.read_text())

    def ns(self, file: Path, *command: object) -> float:
        """Return the time of a run of the chain while the command runs."""
        return _ns_of_runs(self.drive("loop", file, *command))[0]


def _run(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise TailcostError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done


def _ns_of_runs(done: subprocess.CompletedProcess[str]) -> list[float]:
    return [float(ns) for ns in re.findall(r"([\d.]+) ns a run", done.stdout + done.stderr)]


def _sampling_cost(bench: _Bench) -> Result:
    """Time a busy chain with the profiler on and off, in turn."""
    file = bench.build(SAMPLES / "chains.c", TC, "HELPER_CALLS=3")
    profiler = [TEST_PROGS, "--snapshot=/dev/null", "--seconds=2", "@"]
    ratios = [bench.ns(file, *profiler) / bench.ns(file, "sleep", 0.5) for _ in range(PAIRS)]
    slowdown = 100 * (statistics.median(ratios) - 1)
    return Result("sampling slows a busy chain by", slowdown, "%", at_most=2)


def _misses_cost(bench: _Bench) -> Iterator[Result]:
    """Count a guest's instructions, the profiler's own included. The host may lack breakpoints."""
    files = {
        "--misses, where nothing misses, adds": bench.build(SAMPLES / "chains.c"),
        "  if other code jumps to where a miss goes on": bench.build(
            SAMPLES / "misses.c", "NONE", "SHARED"
        ),
    }
    commands = ("true", "./test_progs --snapshot /dev/null --seconds 1 --misses @")
    script = [f"./drive {GUEST_RUNS} {f.name} {each}" for f in files.values() for each in commands]
    copies = [f"--copy={file}" for file in (bench.driver, *files.values())]
    options = ["-k", "v6.12", *copies, "-o", bench.scratch / "guest", "--timeout=900"]
    counts = _ns_of_runs(_run(*VMTEST, *options, "--", "sh", "-ec", "\n".join(script)))
    for what, alone, watched in zip(files, counts[::2], counts[1::2], strict=True):
        yield Result(what, 100 * (watched / alone - 1), "% of the instructions", at_most=2)


def _scale(bench: _Bench) -> Iterator[Result]:
    source = bench.scratch / "many.c"
    programs = (
        f'SEC("xdp") int hop_{n}(void *ctx) {{ next(ctx, {n % 8}); return 1; }}'
        for n in range(PROGRAMS)
    )
    source.write_text("\n".join([f'#include "{SAMPLES / "chains.c"}"', *programs]))
    seconds = bench.time("idle", bench.build(source), "%e", TAILCOST, "profile", "--seconds=0.01")
    yield Result(f"{PROGRAMS:,} programs: starting and printing", seconds, "s", at_most=3)

    def kilobytes(seconds: int) -> float:
        command = [TEST_PROGS, "--snapshot=/dev/null", f"--seconds={seconds}", "@"]
        return bench.time("loop", bench.build(SAMPLES / "chains.c"), "%M", *command)

    yield Result("memory after 20 s, against 2 s", kilobytes(20) / kilobytes(2), "x", at_most=1.1)


def _skid(bench: _Bench) -> Iterator[Result]:
    """Hold the sampled share of the tail calls against what merging the chain really saves."""

    def ns(*defines: str) -> float:
        file = bench.build(SAMPLES / "chains.c", TC, *defines)
        return statistics.median(bench.ns(file, "sleep", 0.2) for _ in range(LOADS))

    def sampled(*defines: str) -> float:
        file, path = bench.build(SAMPLES / "chains.c", TC, *defines), bench.scratch / "profiles"
        path.write_bytes(b"")
        for _ in range(LOADS):
            command = [TEST_PROGS, "--snapshot=/dev/stdout", "--seconds=1", "@"]
            path.write_text(path.read_text() + bench.drive("loop", file, *command).stdout)
        chain = json.loads(_run(TAILCOST, "profile", "--json", path).stdout)["chains"][0]
        return float(100 * chain["tail_call_seconds"] / chain["cpu_seconds"])

    loop = ns("MERGED", "WORK=0")
    for work in ("WORK=0", "WORK=1", "WORK=5", "WORK=20"):
        merged = ns("MERGED", work)
        for key in ("STATIC", "DYNAMIC"):
            chained = ns(key, work)
            saved = 100 * (chained - merged) / (chained - loop)
            what = f"{key.lower()} keys, {chained - loop:.0f} ns a run: merging saves"
            yield Result(what, saved, "%")
            yield Result("  the samples in tail calls are", sampled(key, work), "%")


def profile(scratch: Path) -> Iterator[Result]:
    bench = _Bench(scratch)
    yield _sampling_cost(bench)
    yield from _scale(bench)
    yield from _skid(bench)
    yield from _misses_cost(bench)
