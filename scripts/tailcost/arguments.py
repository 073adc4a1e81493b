# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
import functools
import math
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tailcost.audit.kernels import ARCHITECTURES, Release, release
from tailcost.audit.kinds import FindingKind, Severity
from tailcost.project import VERSION

MAX_BUDGET = 3600
PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}

EXAMPLES = {
    "": """\
RESULTS is a file from test_progs --results or vmtest.sh, or a folder of them.
jit, replay and compare also take a sketch: one hop in assembly, named *.s.

examples:
  tailcost show --summary results
  tailcost audit prog.bpf.o
  tailcost compare before.jsonl after.jsonl
  tailcost report -o report.html results

exit status: 0 fine, 1 compare found B slower, 2 unusable arguments or input.""",
    "show": """\
examples:
  tailcost show run.jsonl
  tailcost show --summary results
  tailcost show --benchstat results > all.txt && benchstat -col kernel all.txt""",
    "jit": """\
examples:
  tailcost jit v5.10.jsonl
  tailcost jit -u --key static v5.10.jsonl v6.12.jsonl""",
    "replay": """\
examples:
  tailcost replay results
  tailcost replay --csv --budget 30 v5.10.jsonl v6.12.jsonl""",
    "compare": """\
examples:
  tailcost compare base.jsonl patched.jsonl
  tailcost compare --pps 754M --calls 4 old/ new/
  tailcost compare examples/hop-6.12.s my-hop.s

exit status: 1 if any row says slower.""",
    "audit": f"""\
A results file is audited if it holds a snapshot, and gives prices if it holds figures.

examples:
  tailcost audit --fail-on indirect prog.bpf.o
  tailcost audit --baseline old/prog.bpf.o prog.bpf.o
  tailcost audit --kernel 6.1 --slot @slots.txt prog.bpf.o
  tailcost audit prog.bpf.o results
  tailcost audit --dot prog.bpf.o | dot -Tsvg > graph.svg
  sudo tailcost audit --loaded

{textwrap.fill(f"kinds: {', '.join(FindingKind)}; or any warning or note.", 80)}

exit status: 1 for an error or a finding that --fail-on names, 2 for unusable input.
With --baseline, 1 only if something got worse.""",
    "profile": """\
Without an argument it samples every chain on this machine. RESULTS are recordings from
test_progs --snapshot FILE --seconds N, and those of several nodes are added up.

examples:
  sudo tailcost profile
  sudo tailcost profile --seconds 30 --misses eth0
  tailcost profile --lines node1.jsonl node2.jsonl

exit status: 0, or 2 for unusable arguments, input or rights.""",
    "report": """\
examples:
  tailcost report -o report.html results""",
}


@dataclass(frozen=True)
class Options:
    """Those of one command: a field for each, under its long name."""

    command: str


@dataclass(frozen=True)
class ShowOptions(Options):
    results: list[Path]
    summary: bool
    csv: bool
    benchstat: bool


@dataclass(frozen=True)
class JitOptions(Options):
    a: Path
    b: Path | None
    unified: bool
    key: str | None
    graph: str


@dataclass(frozen=True)
class ReplayOptions(Options):
    results: list[Path]
    csv: bool
    budget: float | None


@dataclass(frozen=True)
class CompareOptions(Options):
    a: Path
    b: Path
    csv: bool
    budget: float | None
    all: bool
    verbose: bool
    threshold: float
    no_replay: bool
    any_order: bool
    pps: float | None
    calls: int | None


@dataclass(frozen=True)
class AuditOptions(Options):
    inputs: list[str]
    loaded: bool
    fail_on: list[str]
    kernel: Release | None
    arch: str | None
    baseline: list[Path]
    slot: list[str]
    set: list[str]
    print_slots: bool
    csv: bool
    json: bool
    dot: bool


@dataclass(frozen=True)
class ProfileOptions(Options):
    inputs: list[str]
    seconds: float | None
    misses: bool
    lines: bool
    csv: bool
    json: bool


@dataclass(frozen=True)
class ReportOptions(Options):
    results: list[Path]
    output: Path


OPTIONS: dict[str, type[Options]] = {
    "show": ShowOptions,
    "jit": JitOptions,
    "replay": ReplayOptions,
    "compare": CompareOptions,
    "audit": AuditOptions,
    "profile": ProfileOptions,
    "report": ReportOptions,
}


def number(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def percent(text: str) -> float:
    return number(text.strip().removesuffix("%"))


def count(text: str) -> int:
    if not 1 <= (value := int(text)) <= 1000:
        raise argparse.ArgumentTypeError(f"takes a number from 1 to 1000, not {text!r}")
    return value


def budget(text: str) -> float:
    if not 0 < (value := float(text.strip().removesuffix("s"))) <= MAX_BUDGET:
        raise argparse.ArgumentTypeError(f"takes up to {MAX_BUDGET} seconds, not {text!r}")
    return max(value, 0.001)


def rate(text: str) -> float:
    """754M, 14.88Mpps, 1e6 or 1,000,000."""
    plain = re.sub(r"(?<=\d)[,_](?=\d{3}(?:[,_]|$))", "", text.strip().lower())
    match = re.fullmatch(r"(.+?) ?([kmg]?)(?:pps)?", plain)
    if not match or not 0 < (value := float(match[1]) * PREFIXES[match[2]]) < 1e15:
        raise ValueError(text)
    return value


def kinds(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in (*FindingKind, *Severity)]:
        known = ", ".join((*FindingKind, *Severity))
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {known}")
    return names


def kernel(text: str) -> Release:
    try:
        return release(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"takes a version such as 6.12, not {text!r}") from None


def architecture(text: str) -> str:
    """Take the names that uname, Debian and Go have for an architecture."""
    name = text.strip().lower().replace("-", "_")
    return {"amd64": "x86_64", "aarch64": "arm64"}.get(name, name)


def _add_audit_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("inputs", nargs="*", metavar="FILE", help="a BPF object, or results")
    add(
        "--loaded", action="store_true", help="audit loaded programs: by name, id, pin or interface"
    )
    text = "exit with 1 on these findings too"
    add("--fail-on", type=kinds, action="extend", default=[], metavar="KIND,...", help=text)
    add = functools.partial(command.add_argument, action="append", default=[])
    text = "exit with 1 only if it is worse than this object, snapshot or saved --json"
    add("--baseline", type=Path, metavar="OLD", help=text)
    add("--slot", metavar="MAP:KEY=PROGRAM", help="a slot that the loader fills, or @FILE of them")
    add("--set", metavar="NAME=VALUE", help="a constant that the loader sets, or @FILE of them")
    add = command.add_argument
    add("--kernel", type=kernel, metavar="VERSION", help="judge by the rules of this kernel only")
    add("--arch", type=architecture, choices=ARCHITECTURES, help="judge for this architecture only")
    add = command.add_mutually_exclusive_group().add_argument
    add("--csv", action="store_true", help="print the sites as CSV")
    add("--json", action="store_true", help="print everything as JSON")
    add("--dot", action="store_true", help="print the graph for Graphviz")
    add("--print-slots", action="store_true", help="print the filled slots, for --slot @FILE")


def _add_profile_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    text = "a program's name or id, a pin or an interface; or RESULTS"
    add("inputs", nargs="*", metavar="WHAT", help=text)
    add("--seconds", type=budget, metavar="N", help="how long to sample (default: 10)")
    add("--misses", action="store_true", help="count the tail calls that fail, by site and key")
    add("--lines", action="store_true", help="show each program's hottest source lines")
    add = command.add_mutually_exclusive_group().add_argument
    add("--csv", action="store_true", help="print the programs and the misses as CSV")
    add("--json", action="store_true", help="print everything as JSON")


def _add_options(commands: dict[str, argparse.ArgumentParser]) -> None:
    for name in ("show", "replay", "report"):
        commands[name].add_argument("results", type=Path, nargs="+", metavar="RESULTS")
    for name in ("replay", "compare"):
        add = commands[name].add_argument
        add("--csv", action="store_true", help="print CSV")
        add("--budget", type=budget, metavar="SECONDS", help="how long to replay")

    add = commands["show"].add_mutually_exclusive_group().add_argument
    add("--summary", action="store_true", help="one table of the cost on each kernel")
    add("--csv", action="store_true", help="print CSV")
    add("--benchstat", action="store_true", help="print every sample in Go's benchmark format")

    add = commands["jit"].add_argument
    add("a", type=Path, metavar="A")
    add("b", type=Path, metavar="B", nargs="?")
    add("-u", "--unified", action="store_true", help="a unified diff, not side by side")
    add("--key", type=str.lower, choices=("static", "dynamic"), help="default: both")
    add("--graph", default="", metavar="TEXT", help="only the graphs with this in their names")

    add = commands["compare"].add_argument
    add("a", type=Path, metavar="A")
    add("b", type=Path, metavar="B")
    add("-v", "--verbose", action="store_true", help="also print every row, with its interval")
    add("--all", action="store_true", help="every figure, not only the headline ones")
    add("--threshold", type=percent, default=5, metavar="PERCENT", help="default: 5")
    add("--no-replay", action="store_true", help="never run the captured code")
    add("--any-order", action="store_true", help="judge native runs that did not take turns")
    add("--pps", type=rate, metavar="N", help="show the change in CPU cores at this packet rate")
    add("--calls", type=count, metavar="K", help="tail calls a packet, for --pps (default: 4)")

    _add_audit_options(commands["audit"])
    _add_profile_options(commands["profile"])
    commands["report"].add_argument("-o", "--output", type=Path, required=True, metavar="FILE")


def parse(argv: list[str]) -> Options:
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="tailcost",
        description="Read, replay and compare measurements of BPF tail calls.",
        epilog=EXAMPLES[""],
        formatter_class=style,
    )
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {
        name: choices.add_parser(
            name, help=text, description=text, epilog=EXAMPLES[name], formatter_class=style
        )
        for name, text in {
            "show": "print the figures",
            "jit": "show the machine code of a hop, or how it differs in B",
            "replay": "time the captured code on this CPU, in a sandbox",
            "compare": "say whether B is faster or slower than A",
            "audit": "say what the tail calls in your own programs do",
            "profile": "say what running tail calls cost, and which of them miss",
            "report": "write one HTML page with plots",
        }.items()
    }
    for each in (parser, *commands.values()):
        each.add_argument("--version", action="version", version=f"tailcost {VERSION}")
    _add_options(commands)
    if argv[:1] == ["audit"]:  # whose files may stand on both sides of an option
        args = commands["audit"].parse_intermixed_args(
            argv[1:], argparse.Namespace(command="audit")
        )
        if not args.inputs and not args.loaded:
            commands["audit"].error("name a file, or give --loaded")
    elif argv[:1] == ["profile"]:
        named = argparse.Namespace(command="profile")
        args = commands["profile"].parse_intermixed_args(argv[1:], named)
    else:
        args = parser.parse_args(argv)
    if args.command == "compare" and args.calls and not args.pps:
        commands["compare"].error("--calls needs --pps")
    return OPTIONS[args.command](**vars(args))
