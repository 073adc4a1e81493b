# SPDX-License-Identifier: GPL-2.0
"""Hands --object and its options on to test_progs in a guest."""

import dataclasses
from pathlib import Path

from vmtest.arguments import Options
from vmtest.errors import VmtestError
from vmtest.guests.initramfs import Job


def add_to_job(job: Job, args: Options) -> Job:
    """Run tailcall_object alone, unless a verdict needs the other tests too."""
    command = list(job.command) if args.patch or args.baseline else ["./test_progs"]
    command += ["-a", "tailcall_object"]
    placed: dict[str, Path] = {}

    def place(path: Path) -> str:
        """Give each file a folder of its own, since two may have one name."""
        if not path.is_file():
            raise VmtestError(f"cannot read {path}: there is no such file.")
        name = f"/object{len(placed) + 1}/{path.name}"
        placed[name] = path
        return name

    command += [f"--object={place(path)}" for path in args.object]
    for option, values in {"slot": args.slot, "set": args.set, "put": args.put}.items():
        for value in values:
            in_guest = f"@{place(Path(value[1:]))}" if value.startswith("@") else value
            command.append(f"--{option}={in_guest}")
    command += [f"--entry={args.entry}"] if args.entry else []
    command += [f"--prog-type={args.prog_type}"] if args.prog_type else []
    command += ["--keep-data"] if args.keep_data else []
    return dataclasses.replace(job, command=command, placed=placed)
