# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from tailcost.arguments import number, percent
from tailcost.project import VERSION
from vmtest import arch
from vmtest.arch import X86_64, Arch
from vmtest.guests import cpus, memory
from vmtest.guests.guest import MODES, Mode

MAX_BOOTS = 999
TIMEOUT = 300  # seconds
TIMEOUT_FOR_OBJECTS = 1800  # an emulated verifier takes minutes over a large program

DESCRIPTION = """\
Boot kernels under QEMU, run the tail call suite in them, and compare them.
No root is needed. Without KVM, the guests count instructions and their JIT
output is then timed on this CPU."""

EPILOG = """\
KERNEL is one of:
  v5.10                 a kernel of that series
  v5.10.223, v6.8-rc1   exactly that one; v5.10.0 is the tag v5.10
  build:v5.10           the same, built from source
  FILE                  a bzImage, an arm64 Image, a .deb or a source tarball
  TREE, TREE@REV        a source tree as it is, or at a git revision

examples:
  vmtest.sh -k v5.10
  vmtest.sh -k v5.10 -k v6.12 --retpoline on,off -o results
  vmtest.sh -k v6.12 -- ./test_progs -t tailcall_limit -v
  vmtest.sh -k v5.10 -k v6.12 --object mine.bpf.o
  vmtest.sh -k ~/linux --patch series.mbox
  vmtest.sh -k v6.12 --fuzz 10000
  git bisect run vmtest.sh -k . --baseline ~/good

exit status: the guest command's, or 125 if a kernel could not be found, built or
booted. Under --patch and --baseline: 0 ok, 1 regressed, 125 undecided."""


@dataclass(frozen=True)
class Options:
    """One field for each option, under its long name."""

    kernel: list[str]
    arch: Arch
    retpoline: list[Mode] | None
    patch: list[Path]
    config: list[str]
    append: list[str]
    accel: str
    cpu: str | None
    memory: int | None
    timeout: float
    boots: int | None
    copy: list[Path]
    packets: Path | None
    selftests: bool
    object: list[Path]
    entry: str | None
    prog_type: str | None
    slot: list[str]
    set: list[str]
    put: list[str]
    keep_data: bool
    shell: bool
    fuzz: int | None
    seed: int | None
    command: list[str]
    output: Path | None
    baseline: Path | None
    threshold: float
    no_replay: bool
    verbose: bool
    list_cache: bool
    prune_cache: float | None
    list: bool  # last, since from here on the name hides the type


def _modes(text: str) -> list[Mode]:
    names = text.lower().replace(",", " ").split()
    if not names or not set(names) <= set(MODES):
        raise argparse.ArgumentTypeError(f"takes a list of {', '.join(MODES)}, not {text!r}")
    return [MODES[name] for name in names]


def _cpu(text: str) -> str:
    names = {name.lower(): name for name in cpus.NAMES} | {"qemu64": cpus.GENERIC}
    if not (name := names.get(text.strip().lower())):
        raise argparse.ArgumentTypeError(f"takes one of {', '.join(cpus.NAMES)}, not {text!r}")
    return name


def _arch(text: str) -> Arch:
    if not (found := arch.named(text)):
        raise argparse.ArgumentTypeError(f"takes {' or '.join(arch.ALL)}, not {text!r}")
    return found


def _size(text: str) -> int:
    try:
        return memory.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def seconds(text: str) -> float:
    if not (value := number(text.strip().removesuffix("s"))):
        raise ValueError(text)
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def seed(text: str) -> int:
    if not 0 <= (value := int(text)) < 10**17:
        raise ValueError(text)
    return value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vmtest.sh",
        usage="%(prog)s -k KERNEL [-k KERNEL]... [OPTION]... [-- COMMAND...]",
        description=DESCRIPTION,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"vmtest.sh (tailcost) {VERSION}")

    add = parser.add_argument_group("kernels").add_argument
    add("-k", "--kernel", action="append", default=[], help="may be given several times")
    add(
        "--arch",
        type=_arch,
        default=arch.of_this_machine(),
        help=f"of the guests: {' or '.join(arch.ALL)} (default: this machine's)",
    )
    add(
        "--retpoline",
        type=_modes,
        action="extend",
        metavar="MODES",
        help=f"boot each kernel in each of these modes: {','.join(MODES)}",
    )
    add(
        "--patch",
        type=Path,
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="compare each kernel with and without this diff, mail, mbox or folder of patches",
    )
    add(
        "--config",
        action="append",
        default=[],
        metavar="FILE",
        help="build with this fragment too, or with CONFIG_NAME=VALUE",
    )
    add("--append", action="append", default=[], metavar="ARGS", help="more kernel arguments")

    add = parser.add_argument_group("running").add_argument
    add("--accel", type=str.lower, choices=("auto", "kvm", "tcg"), default="auto")
    add(
        "--cpu",
        type=_cpu,
        metavar="MODEL",
        help="the CPU that guests choose their mitigations for: host (the default); generic, for "
        f"counts that are the same on every machine; or one of {', '.join(cpus.MODELS)}",
    )
    add(
        "--memory",
        type=_size,
        metavar="SIZE",
        help="of each guest, such as 2G (default: 512M, and more for large maps and files)",
    )
    add(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help=f"for each boot (default: {TIMEOUT}, or {TIMEOUT_FOR_OBJECTS} with --object)",
    )
    add(
        "--boots",
        type=count,
        metavar="N",
        help="of each kernel (default: 5 when comparing under KVM, else 1)",
    )
    add(
        "--copy",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="put this file or folder in the guest's folder; a program brings its libraries",
    )
    add(
        "--selftests",
        action="store_true",
        help="also build and run the tree's own tailcalls tests, and those of lib/test_bpf.c",
    )
    add("--packets", type=Path, metavar="FILE", help="also run the rulesets on this capture")
    add("-s", "--shell", action="store_true", help="open a shell in the guest, after any command")
    add("--fuzz", type=count, metavar="N", help="check N generated graphs against a model")
    add("--seed", type=seed, metavar="S", help="of the first graph of --fuzz (default: 1)")
    add(
        "command",
        nargs="*",
        metavar="COMMAND",
        help="default: the cost, merged, hops and limit tests",
    )

    add = parser.add_argument_group("your own programs, as for test_progs").add_argument
    add("--object", type=Path, action="append", default=[], metavar="FILE.o", help="of any type")
    add("--prog-type", choices=("tc", "xdp"), help="of sections that give none")
    add("--entry", metavar="PROGRAM")
    add("--slot", action="append", default=[], metavar="MAP:KEY=PROGRAM")
    add("--set", action="append", default=[], metavar="NAME=VALUE")
    add("--put", action="append", default=[], metavar="MAP:KEY=VALUE")
    add("--keep-data", action="store_true", help="save a packet and the maps, for a later replay")

    add = parser.add_argument_group("results").add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="default: a new folder in the cache")
    add("--baseline", type=Path, metavar="RESULTS", help="exit 1 if slower than these results")
    add(
        "--threshold",
        type=percent,
        default=5,
        metavar="PERCENT",
        help="the least change that counts (default: 5)",
    )
    add("-v", "--verbose", action="store_true", help="also print the listings and the full tables")
    add("--no-replay", action="store_true", help="do not time the captured code on this CPU")

    add = parser.add_argument_group("instead of a run").add_argument
    add("--list", action="store_true", help="show the kernels that Debian has")
    add("--list-cache", action="store_true", help="show what is cached")
    add(
        "--prune-cache",
        type=number,
        nargs="?",
        const=0,
        metavar="DAYS",
        help="remove what has been unused for DAYS (default: everything)",
    )
    return parser


def _check_arch(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Refuse the options that this architecture's guests do not have."""
    if args.arch is X86_64:
        if args.kernel and arch.of_this_machine() is not X86_64:
            parser.error("x86_64 guests get this machine's own programs, so they need an x86 host")
        return
    name = f"--arch {args.arch.name}"
    if args.retpoline:
        parser.error(f"--retpoline does not go with {name}, whose JIT has only the plain jump")
    if args.cpu not in {None, cpus.HOST, cpus.GENERIC}:
        parser.error(f"--cpu {args.cpu} does not go with {name}, which has one emulated CPU")
    if args.packets:
        parser.error(f"--packets does not go with {name}, whose guests have no libpcap")


def parse(argv: list[str]) -> Options:
    """What follows the first -- reaches the guest as it is, further --'s included."""
    split = argv.index("--") if "--" in argv else len(argv)
    parser = _parser()
    args = parser.parse_args(argv[:split])
    args.command += argv[split + 1 :]
    if not (args.kernel or args.list or args.list_cache or args.prune_cache is not None):
        parser.error("name a kernel, as in -k v6.12; --list shows some")
    if args.boots and args.boots > MAX_BOOTS:
        parser.error(f"--boots takes a number from 1 to {MAX_BOOTS}")
    if args.packets and args.shell:
        parser.error("--packets does not go with --shell: bring the capture with --copy")
    if not args.object and (
        args.entry or args.slot or args.set or args.put or args.keep_data or args.prog_type
    ):
        parser.error("--entry, --slot, --set, --put, --prog-type and --keep-data go with --object")
    if args.object and (args.command or args.shell or args.fuzz):
        parser.error("--object runs its own command; for yours, bring the object with --copy")
    if args.patch and args.baseline:
        parser.error("--patch builds its own baseline, so it does not go with --baseline")
    if args.no_replay and args.baseline:
        parser.error("--baseline compares by replay, so it does not go with --no-replay")
    if args.seed is not None and not args.fuzz:
        parser.error(f"--seed goes with --fuzz, as in --fuzz 1 --seed {args.seed}")
    if args.fuzz and (args.command or args.shell):
        parser.error("--fuzz runs its own command; in yours, give the option to ./test_progs")
    _check_arch(parser, args)
    args.timeout = args.timeout or (TIMEOUT_FOR_OBJECTS if args.object else TIMEOUT)
    return Options(**vars(args))
