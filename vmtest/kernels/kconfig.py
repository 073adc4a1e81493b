# SPDX-License-Identifier: GPL-2.0
"""The configuration of a kernel that is built here."""

import re
from collections.abc import Iterable
from pathlib import Path

from vmtest.errors import VmtestError

Config = dict[str, str]

FRAGMENTS = Path(__file__).parents[1]
NO_RETPOLINES = {"CONFIG_RETPOLINE": "n", "CONFIG_MITIGATION_RETPOLINE": "n"}
# Stands for distribution.config among the extra options, since no tree knows all of its names.
DISTRIBUTION = {"distribution": "y"}


def parse(text: str, name: str) -> Config:
    config = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if unset := re.fullmatch(r"# *(CONFIG_\w+) is not set", line):
            config[unset[1]] = "n"
        elif option := re.fullmatch(r"(CONFIG_\w+) *= *(.*)", line):
            config[option[1]] = option[2]
        elif line and not line.startswith("#"):
            raise VmtestError(f"{name}, line {number}: {line[:60]!r} is not CONFIG_NAME=VALUE.")
    return config


def load(path: Path) -> Config:
    return parse(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def base(extra: Config) -> Config:
    """Return our own options for a build with these extra ones. A tree may lack any of ours."""
    names = ["kernel", *(["distribution"] if DISTRIBUTION.items() <= extra.items() else [])]
    return {k: v for name in names for k, v in load(FRAGMENTS / f"{name}.config").items()}


def required(extra: Config) -> Config:
    """Return the extra options that Kconfig must accept."""
    return {name: value for name, value in extra.items() if name not in DISTRIBUTION}


def from_arguments(arguments: Iterable[str]) -> Config:
    """Merge the --config arguments: CONFIG_NAME=VALUE, a file, or one of our fragments by name."""
    config: Config = {}
    for argument in arguments:
        ours = FRAGMENTS / f"{argument}.config"
        if argument in DISTRIBUTION and not Path(argument).is_file():
            config |= DISTRIBUTION
        elif argument.startswith("CONFIG_") and "=" in argument:
            config |= parse(argument, "--config")
        else:
            config |= load(
                ours if ours.exists() and not Path(argument).is_file() else Path(argument)
            )
    return config


def render(config: Config) -> str:
    lines = (f"# {k} is not set\n" if v == "n" else f"{k}={v}\n" for k, v in config.items())
    return "".join(lines)


def unmet(wanted: Config, actual: Config) -> list[str]:
    """List the options that Kconfig dropped, because of a missing dependency or a wrong name."""
    return [f"{name}={value}" for name, value in wanted.items() if actual.get(name, "n") != value]
