# SPDX-License-Identifier: GPL-2.0
"""Where a replayed figure is not the kernel's, as far as that can be told."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from tailcost.results.cpu import Cpu
from tailcost.results.records import Facts, Samples
from tailcost.results.subject import Subject

BLIND = "blind to IBRS"
FAR_OFF = 1.25  # times, or parts of, the kernel's own figure
LEAST_GAP = 1  # ns


def forbids_verdict(caveat: str) -> bool:
    """Whether a figure with this caveat is too far from the kernel's own to be judged."""
    return caveat == BLIND


def _spectre_v2(text: str) -> str:
    """The first clause is the defence against indirect jumps."""
    mode = re.split(r"[;,]", text)[0].removeprefix("Mitigation: ").strip()
    return "retpolines" if re.fullmatch(r"(?i)(full generic )?retpolines?", mode) else mode


def on_figure(samples: Samples, subject: Subject, cpu: Cpu) -> str:
    """Enhanced and automatic IBRS stay on in user space, and keep the predictor."""
    uses_ibrs = _spectre_v2(subject.facts.mitigations.get("spectre_v2", "")) == "IBRS"
    if uses_ibrs and samples.jump in {"plain", "lfence", "its"}:
        return BLIND
    # A whole run includes the loop around it, which is not the same in both.
    if not samples.metric or not cpu.may_be(subject.facts.processor):
        return ""
    own = [
        statistics.median(each.values)
        for run in subject.runs
        for each in run.all(Samples)
        if each.source == "native" and each.fields == samples.fields
    ]
    if not own:
        return ""
    native = statistics.fmean(own)
    less, more = sorted((native, statistics.median(samples.values)))
    return f"native: {native:.2f}" if more > max(less * FAR_OFF, less + LEAST_GAP) else ""


def explain(figures: Sequence[Samples]) -> list[str]:
    remarks = []
    if any(samples.caveat == BLIND for samples in figures):
        remarks.append(
            f"{BLIND}: this kernel uses IBRS, under which an indirect jump can cost several "
            "times what replay finds for it in user space."
        )
    if off := [each.case for each in figures if each.headline and each.caveat not in {"", BLIND}]:
        remarks.append(
            f"replay differs widely from the kernel's own times on this CPU: {', '.join(off)}. "
            "Trust those."
        )
    return remarks


def on_mitigation(facts: Facts) -> list[str]:
    path = Path("/sys/devices/system/cpu/vulnerabilities/spectre_v2")
    if facts.clock == "real" or "spectre_v2=" in facts.cmdline or not path.exists():
        return []
    guest, host = (
        _spectre_v2(facts.mitigations.get("spectre_v2", "")),
        _spectre_v2(path.read_text()),
    )
    if not guest or guest == host:
        return []
    return [
        f"the guest chose its Spectre v2 mitigation ({guest}) for an emulated CPU. This "
        f"machine's own is {host}, so here that kernel may emit another jump; see --retpoline."
    ]


def on_store_bypass() -> list[str]:
    """A container may impose this, and it changes what a store and a load of the counter cost."""
    status = Path("/proc/self/status").read_text()
    if re.search(r"^Speculation_Store_Bypass:\s*thread.*mitigated", status, re.MULTILINE):
        return ["replayed with store bypass disabled, unlike kernel code."]
    return []
