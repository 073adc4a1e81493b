# SPDX-License-Identifier: GPL-2.0
"""Keeps a copy of a kernel tree equal to it, without reading the whole tree after each edit."""

import json
from pathlib import Path

from tailcost.files import write_atomically
from vmtest import tools

# Most of what a build inside the tree leaves behind. `make mrproper` in the copy removes the rest.
NOT_COPIED = (".git", "*.o", "*.a", "*.ko", ".*.cmd", "/vmlinux*", "/.tmp_*")
SIGNS_OF_A_BUILD = (
    ".config",
    "include/config",
    "arch/x86/include/generated",
    "arch/arm64/include/generated",
    "scripts/basic/fixdep",
)

RSYNC = (
    *("rsync", "--links", "--executability", "--chmod=u+w"),
    # Compare contents and copy no times: make must rebuild a file that went back to an older text.
    "--checksum",
    *(f"--exclude={pattern}" for pattern in NOT_COPIED),
)

States = dict[str, str]


def states(tree: Path) -> States:
    """Map each file to its inode, size and ctime. Any write changes ctime, and none can set it."""
    files = ["-name", ".git", "-prune", "-o", "!", "-type", "d"]
    fields = tools.run(["find", tree, *files, "-printf", r"%P\0%i %s %C@\0"]).split("\0")
    return dict(sorted(zip(fields[:-1:2], fields[1::2], strict=True)))


def _edited(before: list[States], now: list[States]) -> set[str] | None:
    """Name the files that changed in the tree or its copy, or return None if any came or went."""
    if [side.keys() for side in before] != [side.keys() for side in now]:
        return None
    sides = zip(before, now, strict=True)
    names = {name for old, new in sides for name in new if old[name] != new[name]}
    return names if all(names <= side.keys() for side in now) else None


def update(tree: Path, copy: Path) -> None:
    """Make copy equal to tree, less what a build left there.

    A file beside the copy records states() of both after each update, so that the next one copies
    only what has changed.
    """
    copy.mkdir(exist_ok=True)
    record = copy.with_name(f"{copy.name}.states")
    before = json.loads(record.read_text()) if record.exists() else []
    original = states(tree)
    edited = _edited(before, [original, states(copy)])
    if edited is None:
        tools.run([*RSYNC, "--recursive", "--delete", f"{tree}/", copy])
    else:
        tools.run([*RSYNC, "--from0", "--files-from=-", tree, copy], stdin="\0".join(edited))
    if any((copy / name).exists() for name in SIGNS_OF_A_BUILD):
        tools.run(["make", "-C", copy, "ARCH=x86_64", "mrproper"], env={"KBUILD_OUTPUT": ""})
    write_atomically(record, json.dumps([original, states(copy)]).encode())
