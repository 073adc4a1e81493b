# SPDX-License-Identifier: GPL-2.0
"""Keeps chains busy while the profiler looks at them."""

import json
from functools import cache

from audits import build
from experiments import new_folder
from support import ROOT, run, tailcost
from vmtest.kernels import userland

SAMPLES = ROOT / "tests/profile"
TAILCOST = ROOT / "tailcost"
WORK = {"first": 1 / 8, "second": 4 / 8, "third": 2 / 8, "last": 1 / 8}  # in chains.c


@cache
def driver(arch=None):
    path = new_folder() / "drive"
    compiler, flags = "gcc", []
    if arch:
        headers, libraries = userland.compiler_flags(arch, userland.sysroot(arch))
        compiler, flags = arch.tool("gcc"), f"{headers} {libraries}".split()
    libraries = run("pkg-config", "--static", "--libs", "libbpf", "libelf", "zlib").stdout.split()
    run(compiler, "-D_GNU_SOURCE", "-static", *flags, SAMPLES / "drive.c", *libraries, "-o", path)
    return path


@cache
def built(source, *defines, name=None):
    path = new_folder() / f"{name or source}.o"
    return build(path, SAMPLES / f"{source}.c", *(f"-D{define}" for define in defines))


def drive(how, file, *command, **options):
    return run(driver(), how, file, *command, **options)


def live(how, file, *arguments):
    return json.loads(drive(how, file, TAILCOST, "profile", "--json", *arguments).stdout)


def read(*paths):
    return json.loads(tailcost("profile", "--json", *paths).stdout)


def by_name(profile):
    return {program["name"]: program for program in profile["programs"]}


def shares(profile):
    return {name: program["share"] for name, program in by_name(profile).items()}
