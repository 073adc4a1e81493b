# SPDX-License-Identifier: GPL-2.0
"""Turns a host's settings, and the results already fetched, into the runs that are missing."""

import hashlib
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The kernel arguments of each mode and the jump that it must give, as in vmtest/guests/guest.py.
# They are repeated because Ansible may run on a Python that cannot import that.
NO_ITS = "indirect_target_selection=off"
MODES = {
    "on": ("spectre_v2=retpoline,generic", "retpoline"),
    "off": (f"spectre_v2=off {NO_ITS}", "plain"),
    "lfence": (f"spectre_v2=retpoline,lfence {NO_ITS}", "lfence"),
    "its": ("spectre_v2=eibrs indirect_target_selection=force", "its"),
}
NO_MODE = "default"

# A release or a package: safe as a folder's name, a shell word and a GRUB word.
NAME = re.compile(r"[A-Za-z0-9][\w.+~-]*", re.ASCII)

Fields = Mapping[str, Any]


class SettingError(Exception):
    pass


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:8]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _words(name: str, value: Any) -> list[str]:
    try:
        return shlex.split(value) if isinstance(value, str) else list(map(str, _listed(value)))
    except ValueError as error:
        raise SettingError(f"{name} cannot be split into words: {error}") from error


def _modes(value: Any) -> list[str]:
    # YAML reads a bare on or off as a boolean.
    texts = [("off", "on")[item] if isinstance(item, bool) else item for item in _listed(value)]
    names = " ".join(map(str, texts)).lower().replace(",", " ").split()
    if not set(names) <= set(MODES):
        raise SettingError(f"tailcost_retpoline takes any of {', '.join(MODES)}, not {value!r}")
    return list(dict.fromkeys(names)) or [NO_MODE]


def _count(value: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,2}", str(value)):
        raise SettingError(f"tailcost_boots takes a number from 1 to 999, not {value!r}")
    return int(value)


def _kernel(entry: Any) -> dict[str, Any]:
    fields = entry if isinstance(entry, Mapping) else {"release": entry}
    release = fields.get("release")
    named = isinstance(release, str) and NAME.fullmatch(release)
    if not named or set(fields) - {"release", "packages"}:
        raise SettingError(
            "each of tailcost_kernels has a release, as uname -r prints it, "
            f"and may have packages; not {entry!r}"
        )
    files, names, sources = [], [], []
    for package in map(str, _listed(fields.get("packages"))):
        if package.endswith(".deb"):
            path = Path(package).expanduser().absolute()
            files.append(str(path))
            sources.append(f"{path.name} ({hashlib.sha256(path.read_bytes()).hexdigest()[:12]})")
        elif NAME.fullmatch(package):
            names.append(package)
            sources.append(package)
        else:
            raise SettingError(f"{package!r} is neither a package's name nor a .deb file")
    origin = ", ".join(sorted(sources)) or "the host's own"
    identity = _digest(release, origin)
    return {"release": release, "files": files, "names": names, "origin": origin, "id": identity}


def _series(settings: Fields, kernel: Fields, mode: str, reboots: bool) -> list[dict[str, Any]]:
    """The missing runs of one kernel in one mode."""
    host = settings["host"]
    folder = Path(settings["results"], host, kernel["release"], mode).expanduser().absolute()
    mode_arguments, jump = MODES.get(mode, ("", ""))
    # A file's name ends in a digest of what was asked for, so that a later run, perhaps
    # with a rebuilt kernel of the same release, cannot take it for its own.
    request = _digest(kernel["id"], mode, reboots, settings["append"], *settings["arguments"])
    if any(not file.stem.endswith(request) for file in folder.glob("*.jsonl")):
        raise SettingError(
            f"{folder} holds results from other packages or arguments. "
            "Move it away, or set tailcost_results to a new folder."
        )
    marker = f"tailcost.boot={request}" if reboots else ""
    # After a panic the host comes back by itself, on its default entry.
    cmdline = " ".join(filter(None, [marker, "panic=10", mode_arguments, settings["append"]]))
    common = {
        "release": kernel["release"],
        "origin": kernel["origin"],
        # With the host, so that no report pools two machines' figures.
        "label": host if mode == NO_MODE else f"{host}, retpoline {mode}",
        "folder": str(folder),
        "marker": marker,
        "cmdline": cmdline,
        "jump": jump,
    }
    files = {
        number: folder / f"{'boot' if reboots else 'run'}{number}-{request}.jsonl"
        for number in range(1, _count(settings["boots"]) + 1)
    }
    return [common | {"number": n, "file": str(f)} for n, f in files.items() if not f.exists()]


def _plan(given: Fields) -> dict[str, Any]:
    settings = {
        **given,
        "append": shlex.join(_words("tailcost_append", given["append"])),
        "arguments": _words("tailcost_arguments", given["arguments"]),
    }
    modes = _modes(settings["retpoline"])
    kernels = [_kernel(entry) for entry in _listed(settings["kernels"])]
    reboots = bool(kernels)
    binary = Path(settings["binary"]).expanduser().resolve()
    if not binary.is_file():
        raise SettingError(f"{binary} is missing: run 'make static'.")
    if len({kernel["release"] for kernel in kernels}) < len(kernels):
        raise SettingError("two of tailcost_kernels have one release: give each a LOCALVERSION.")
    if reboots and settings["connection"].rpartition(".")[2] == "local":
        raise SettingError("this host runs the playbook, so it cannot be rebooted: name no kernel.")
    if not reboots and (settings["append"] or len(modes) > 1):
        raise SettingError(
            "kernel arguments, or more than one retpoline mode, need a reboot. "
            f"To allow it, set tailcost_kernels: [{settings['running']}]"
        )

    runs = [
        run
        for kernel in kernels or [_kernel(settings["running"])]
        for mode in modes
        for run in _series(settings, kernel, mode, reboots)
    ]
    needed = {run["release"] for run in runs}
    return {
        "reboots": reboots,
        "binary": str(binary),
        "arguments": settings["arguments"],
        "kernels": [k for k in kernels if k["release"] in needed and (k["files"] or k["names"])],
        # The kernels and modes take turns, so that a machine's drift favours none.
        "runs": sorted(runs, key=lambda run: run["number"]),
    }


def plan(settings: Fields) -> dict[str, Any]:
    """A problem is returned, since Ansible would bury an exception's text in its own."""
    try:
        return _plan(settings)
    except SettingError as error:
        return {"problem": str(error)}
    except OSError as error:
        return {"problem": f"cannot read {error.filename}: {error.strerror}"}


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"tailcost_plan": plan}
