# SPDX-License-Identifier: GPL-2.0
"""Builds BPF objects, audits them, and asks a real kernel what it made of them."""

import json
from collections import Counter, defaultdict

from support import OUTPUT, ROOT, rows, run, tailcost
from vmtest.arch import X86_64
from vmtest.kernels import userland

SAMPLES = ROOT / "tests/audit"
STATIC_TEST_PROGS = ROOT / (OUTPUT or "build") / "test_progs-static"
HEADER = (SAMPLES / "common.h").read_text()
HOST_HEADERS = "/usr/include/" + run("gcc", "-print-multiarch").stdout.strip()


def build(path, source, *flags, clang="clang", target="bpfel"):
    """Compile C text, or a file, to this path."""
    if isinstance(source, str):
        path.with_suffix(".c").write_text(source)
        source = path.with_suffix(".c")
    headers = "-idirafter", HOST_HEADERS
    run(clang, "-g", "-O2", f"--target={target}", *headers, *flags, "-c", source, "-o", path)
    return path


def build_hold(folder, arch=X86_64):
    libraries = run("pkg-config", "--static", "--libs", "libbpf", "libelf", "zlib").stdout.split()
    flags = [] if arch is X86_64 else userland.compiler_flags(arch, userland.sysroot(arch))
    options = "-D_GNU_SOURCE", "-static", *" ".join(flags).split()
    run(arch.tool("gcc"), *options, SAMPLES / "hold.c", *libraries, "-o", folder / "hold")
    return folder / "hold"


def audit(*arguments, status=0):
    """Return the first audit in the JSON output."""
    return json.loads(tailcost("audit", "--json", *arguments, status=status).stdout)["audits"][0]


def sites(*arguments):
    done = tailcost("audit", "--csv", *arguments, status=None)
    assert done.returncode in (0, 1), done.stderr
    return rows(done.stdout)


def kinds(result):
    return {(finding["severity"], finding["kind"]) for finding in result["findings"]}


def snapshot(hold, path):
    """Load the programs on this machine, without running them, and take a snapshot."""
    run(hold, path, STATIC_TEST_PROGS, "--snapshot", path.with_suffix(".jsonl"))
    return path.with_suffix(".jsonl")


def tally(predicted, emitted):
    """Count the sites by predicted and emitted jump, and list those where the two disagree."""
    jumps, claims = defaultdict(list), defaultdict(list)
    for table, found in ((jumps, emitted), (claims, predicted)):
        for row in found:
            table[row["program"], row["function"]].append(row)
    counts, wrong = Counter(), []
    for place, own in claims.items():
        if not jumps[place]:
            counts.update((row["jump"], "removed") for row in own)
            continue
        for claim, truth in zip(own, jumps[place], strict=True):
            assert truth["jump"] not in ("unknown", "interpreted"), truth
            jump = "direct" if truth["jump"] == "direct" else "indirect"
            counts[claim["jump"], jump] += 1
            if claim["jump"] not in (jump, "depends"):
                wrong.append((*place, claim["jump"], claim["why"], claim["keys"]))
    return counts, wrong
