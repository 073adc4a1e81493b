# SPDX-License-Identifier: GPL-2.0
"""Says why a run does not count."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The files of one folder are samples of one thing, so they agree in these.
SETUP = ("kernel", "build", "cmdline", "cpu", "clock", "mitigations", "sysctls", "bpf_stats")
SSH_GOODBYE = re.compile(r"(Shared c|C)onnection to .* closed\.")


def _records(path: Path) -> list[dict[str, Any]]:
    """Return a file's records, or none if it was cut off or is damaged."""
    try:
        records = [json.loads(line) for line in path.read_text(errors="replace").splitlines()]
        return records if (records[0]["type"], records[-1]["type"]) == ("run", "end") else []
    except (ValueError, LookupError, TypeError):
        return []


def objection(fetched: str, run: Mapping[str, Any]) -> str:
    """Say why a fetched file may not join the others in the run's folder, or return ""."""
    records = _records(Path(fetched))
    if not records:
        return "the results are not whole"
    facts = records[0]
    if facts["kernel"] != run["release"]:
        return f"the results are from {facts['kernel']}, not {run['release']}"
    if failed := sorted({record["test"] for record in records if record.get("status") == "FAIL"}):
        return f"{', '.join(failed)} failed"
    for path in sorted(Path(run["folder"]).glob("*.jsonl")):
        if not (earlier := _records(path)):
            return f"{path.name} is damaged: remove it"
        for name in SETUP:
            before, now = earlier[0].get(name), facts.get(name)
            if before != now:
                return f"the host has changed since {path.name}: {name} was {before}, and is {now}"
    return ""


def reason(result: Mapping[str, Any]) -> str:
    """Return a failed task's last lines. Through a terminal, its stderr comes as stdout."""
    stderr = str(result.get("stderr", "")).splitlines()
    stderr = [line for line in stderr if line and not SSH_GOODBYE.fullmatch(line)]
    lines = stderr or str(result.get("stdout") or result.get("msg", "failed")).splitlines()
    return " ".join(lines[-3:]).strip()


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"tailcost_objection": objection, "tailcost_reason": reason}
