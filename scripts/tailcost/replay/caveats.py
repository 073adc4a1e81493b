# SPDX-License-Identifier: GPL-2.0
"""Warns of replayed figures that are known to differ from what the kernel would take."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from tailcost.replay.fit import Fit
from tailcost.results.cpu import Cpu
from tailcost.results.graph import Graph
from tailcost.results.records import Samples
from tailcost.results.steadiness import SLOW_LOADS
from tailcost.results.subject import Subject

BLIND = "blind to IBRS"
OTHER_JUMP, OTHER_RETURN = "not this CPU's jump", "not this CPU's return"
NATIVE = "native: "
FAR_OFF = 1.25  # times, or parts of, the kernel's own figure
LEAST_GAP = 1  # ns


def forbids_verdict(caveat: str) -> bool:
    """Whether a figure with this caveat is too far from the kernel's own to be judged."""
    return caveat in {BLIND, OTHER_JUMP, OTHER_RETURN, SLOW_LOADS}


def on_code(graph: Graph, fit: Fit, *, makes_calls: bool, is_whole_run: bool) -> str:
    """Return a caveat if a figure depends on a jump or a return that is not as in the kernel."""
    if makes_calls and graph.jump not in {None, "direct"}:
        if not fit.has_jump(graph):
            return OTHER_JUMP
        if fit.uses_ibrs() and fit.indirect_jump(graph) != "retpoline":
            return BLIND
    # Every run ends in a return. That cancels in a difference of runs, unless functions add more.
    has_functions = any(len(program.functions) > 1 for program in graph.programs)
    return OTHER_RETURN if (is_whole_run or has_functions) and not fit.has_return(graph) else ""


def _on_figure(samples: Samples, subject: Subject, cpu: Cpu) -> str:
    """Return a caveat if the kernel's own time on this CPU is far from the replayed one."""
    # A whole run includes the loop around it, which is not the same in both.
    if not (samples.metric or samples.stage) or not cpu.may_be(subject.facts.processor):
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
    return f"{NATIVE}{native:.2f}" if more > max(less * FAR_OFF, less + LEAST_GAP) else ""


def weightiest(samples: Samples, subject: Subject, cpu: Cpu) -> str:
    """A row has one caveat. The kernel's own time tells more than that the machine was slow."""
    if forbids_verdict(samples.caveat):
        return samples.caveat
    return _on_figure(samples, subject, cpu) or samples.caveat


def explain(figures: Sequence[Samples], fit: Fit) -> list[str]:
    """Return a note for each kind of caveat that these figures have."""
    here, ending = fit.here, f"{fit.cause()}. Such rows get no verdict."
    notes = {
        BLIND: "this kernel uses IBRS, under which an indirect jump can cost several times what "
        "replay finds for it in user space.",
        OTHER_JUMP: f"a kernel on this CPU emits the {here.jump} jump for a dynamic key. {ending}",
        OTHER_RETURN: "a kernel on this CPU returns "
        f"{'with a plain ret' if here.returns == 'plain' else f'through {here.returns}'}. {ending}",
    }
    found = {samples.caveat for samples in figures}
    remarks = [f"{caveat}: {text}" for caveat, text in notes.items() if caveat in found]
    if fit.overlooks_flaw() and not fit.is_exempt:
        remarks.append(
            f"this kernel does not know that this CPU calls for {here.returns}, and would not use "
            "it on the real one either. So its functions return more cheaply than a newer kernel's."
        )
    if off := [each.case for each in figures if each.headline and each.caveat.startswith(NATIVE)]:
        remarks.append(
            f"replay differs widely from the kernel's own times on this CPU: {', '.join(off)}. "
            "Trust those."
        )
    return remarks


def on_store_bypass() -> list[str]:
    """Say if store bypass is off, as in some containers. That changes what the counter costs."""
    status = Path("/proc/self/status").read_text()
    if re.search(r"^Speculation_Store_Bypass:\s*thread.*mitigated", status, re.MULTILINE):
        return ["replayed with store bypass disabled, unlike kernel code."]
    return []
