# SPDX-License-Identifier: GPL-2.0
"""Asks Kbuild's own files what went into a build, and what it takes to build a file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vmtest.kernels.kconfig import Config

OPTION = re.compile(r"CONFIG_\w+")


def inputs(tree: Path, objects: Path) -> dict[str, list[str]]:
    """Map each object of the last build to the files of the tree that it read, its source first."""
    # A compiler cache may have made the paths relative.
    in_tree = re.compile(rf"(?<=\s)(?:{re.escape(str(tree))}|\.\./{tree.name})/(\S+)")
    found = {}
    for record in objects.rglob(".*.o.cmd"):
        listing = record.read_text(errors="replace").partition("\nsource_")[2]
        if names := in_tree.findall(listing):
            found[listing.split()[0]] = [os.path.normpath(n) if ".." in n else n for n in names]
    return found


def _conditions(makefile: str, target: str) -> Iterator[str]:
    """Yield the options on which a Makefile builds an object or a folder."""
    open_ifs: list[str] = []
    for line in makefile.replace("\\\n", " ").splitlines():
        variable, assigns, value = line.partition("=")
        if line.startswith("if"):
            open_ifs.append(line if re.match(r"ifdef|ifeq.*, *y\)", line) else "")
        elif line.startswith("else") and open_ifs:
            open_ifs[-1] = ""
        elif line.startswith("endif") and open_ifs:
            open_ifs.pop()
        elif assigns and target in value.split() and "-" in variable:
            yield from OPTION.findall(" ".join([*open_ifs, variable]))
            # It may be a part of a larger object, as in veth-y += main.o.
            whole = re.sub(r"-(y|objs|\$.*)\W*$", ".o", variable.strip())
            if whole not in {"obj.o", "lib.o", target}:
                yield from _conditions(makefile, whole)
            return


def options_for(tree: Path, name: str, config: Config) -> list[str]:
    """Name the options that the Makefiles ask for to build a source file, and that are not set."""
    path = PurePosixPath(name)
    target = path.with_suffix(".o").name
    options: list[str] = []
    for folder in path.parents:
        for makefile in (tree / folder / "Kbuild", tree / folder / "Makefile"):
            if makefile.is_file():
                options += _conditions(makefile.read_text(errors="replace"), target)
        target = f"{folder.name}/"
    return [option for option in dict.fromkeys(reversed(options)) if config.get(option) != "y"]
