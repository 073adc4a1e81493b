# SPDX-License-Identifier: GPL-2.0
"""A profile in words and tables, for the terminal and for the report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tailcost import output
from tailcost.profile.reader import listed
from tailcost.profile.usage import TAIL_CALL_STEP, Chain, Miss, Stage, Time, Usage
from tailcost.results.profile import LIMIT

MAX_CHAINS, MAX_ROWS, MAX_LINES = 8, 20, 3
LEAST_SAMPLES = 100  # for a share of the tail calls that is within its step
NEAR_LIMIT = 28

Rows = tuple[Sequence[str], Sequence[Sequence[str]]]


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}"


def _about(part: float, time: Time) -> str:
    """Give a part of the time only as finely as samples can place it."""
    least = TAIL_CALL_STEP * int(min(100 * part / time.total, 99) / TAIL_CALL_STEP)
    return f"{least}% to {least + TAIL_CALL_STEP}%" if least else f"under {TAIL_CALL_STEP}%"


def headline(usage: Usage) -> str:
    if not usage.chains:
        return "No loaded program makes tail calls."
    time = Time.sum(chain.time for chain in usage.chains)
    busy = [chain for chain in usage.chains if chain.time.samples]
    if not busy:
        is_idle = all(chain.is_idle for chain in usage.chains)
        answer = "Every chain was idle." if is_idle else "No sample fell in any chain."
    else:
        hottest = max(usage.stages.values(), key=lambda stage: stage.time.total)
        answer = (
            f"{_counted(len(busy), 'chain')} took {_seconds(time.total)} s of CPU time, "
            f"{hottest.time.total / time.total:.0%} of it in {hottest.name}"
        )
        is_enough = time.samples >= LEAST_SAMPLES and not usage.is_emulated
        answer += f" and {_about(time.tail_calls, time)} in tail calls." if is_enough else "."
    if misses := usage.worst_misses:
        count = _counted(sum(miss.count for miss in misses), "tail call")
        bound = "At most " if any(miss.at_most for miss in misses) else ""
        answer += f" {bound}{count} missed while they were watched."
    elif any(coverage.has_unread for coverage in usage.coverage.values()):
        answer += " Some tail calls may have missed, but could not be counted."
    elif any(coverage.least for coverage in usage.coverage.values()):
        answer += " No tail call missed while it was watched."
    return answer


def method(usage: Usage) -> str:
    events = " and ".join(
        "by the timer" if e == "timer" else "by cycles" for e in sorted(usage.events)
    )
    whole = f"in {usage.profiles} profiles, for" if usage.profiles > 1 else "for"
    text = f"Sampled {events} {whole} {_seconds(usage.seconds)} s"
    text += " in all." if usage.profiles > 1 else "."
    if usage.is_emulated:
        text += " The CPU was emulated, so these times are not those of a real one."
    return text


def title(chain: Chain, usage: Usage) -> str:
    cpus = chain.time.total / usage.seconds if usage.seconds else 0
    each = " in the mean profile" if usage.profiles > 1 else ""
    return (
        f"{chain.name} ({chain.stages[0].prog_type}): {_seconds(chain.time.total)} s, "
        f"which is {100 * cpus:.3g}% of one CPU{each}"
    )


def _depth(stage: Stage) -> str:
    least, most = min(stage.depths, default=None), max(stage.depths, default=None)
    return "" if least is None else str(least) if least == most else f"{least}-{most}"


def shown_stages(chain: Chain) -> list[Stage]:
    hottest = set(sorted(chain.stages, key=lambda stage: -stage.time.total)[:MAX_ROWS])
    return [stage for stage in chain.stages if stage in hottest and stage.time.samples]


def stage_table(chain: Chain) -> Rows:
    rows = []
    for stage in shown_stages(chain):
        share, (low, high) = chain.share(stage) or (0, (0, 0))
        time = stage.time
        rows.append(
            [
                *(stage.name, str(stage.id or ""), f"{time.total:.3f}"),
                *(f"{share:.1%}", f"[{100 * low:.1f}, {100 * high:.1f}]"),
                *(f"{time.helpers / time.total:.0%}", _depth(stage)),
            ]
        )
    return ["program", ">id", ">CPU s", ">share", "95%", ">in helpers", ">depth"], rows


def on_tail_calls(time: Time) -> str:
    if time.samples < LEAST_SAMPLES:
        return f"{_counted(time.samples, 'sample')}: too few to say what the tail calls take."
    share = _about(time.tail_calls, time)
    text = f"Tail calls take {share}, which is roughly what merging could save."
    if time.indirect:
        text += f" Indirect sites and their thunks take {_about(time.indirect, time)}"
        text += ", and constant keys could save most of that."
    return text


def _depths(chain: Chain) -> str:
    depths: Counter[int] = sum((stage.depths for stage in chain.stages), Counter())
    mean = sum(depth * n for depth, n in depths.items()) / depths.total()
    deepest = min(chain.deepest or 0, LIMIT)
    reach = "all" if deepest == LIMIT else f"at least {deepest} of"
    warning = ""
    if deepest >= NEAR_LIMIT:
        warning = " A call after the 33rd fails, and --misses counts those."
    return (
        f"Some runs make {reach} the {LIMIT} tail calls allowed. Weighted by time, "
        f"the programs that make calls run at a depth of {mean:.1f}.{warning}"
    )


def remarks(chain: Chain, usage: Usage) -> Iterator[str]:
    shown = set(shown_stages(chain))
    rest = [stage for stage in chain.stages if stage not in shown]
    if small := [stage for stage in rest if stage.time.samples]:
        seconds = _seconds(Time.sum(stage.time for stage in small).total)
        yield f"{_counted(len(small), 'more program')} took {seconds} s; --csv has them all."
    for reason in dict.fromkeys(stage.unseen for stage in rest if not stage.time.samples):
        names = [s.name for s in rest if s.unseen == reason and not s.time.samples]
        yield f"No sample in {listed(names)}" + (f": {reason}." if reason else ".")
    if not usage.is_emulated:  # an emulator takes interrupts only at jumps
        yield on_tail_calls(chain.time)
    if chain.deepest is not None:
        yield _depths(chain)
    else:
        yield "No sample showed its depth."


def quiet_chains(usage: Usage) -> Iterator[str]:
    """Name the chains without a table."""
    if rest := [chain for chain in usage.chains[MAX_CHAINS:] if chain.time.samples]:
        seconds = _seconds(Time.sum(chain.time for chain in rest).total)
        yield f"{_counted(len(rest), 'more chain')} took {seconds} s; --csv has them all."
    quiet: dict[str, list[str]] = {}
    for chain in usage.chains:
        if chain.unseen:
            quiet.setdefault(f"Not seen: {{}}: {chain.unseen}.", []).append(chain.name)
        elif not chain.time.samples:
            text = "Idle: {}." if chain.is_idle else "Ran, but too briefly for a sample: {}."
            quiet.setdefault(text, []).append(chain.name)
    yield from (text.format(listed(names)) for text, names in quiet.items())


def hottest_lines(stage: Stage) -> list[tuple[str, int, float]]:
    known = ((file, line, seconds) for (file, line), seconds in stage.lines.items())
    return sorted(known, key=lambda each: -each[2])


def line_table(chain: Chain) -> Rows:
    rows = []
    for stage in shown_stages(chain):
        lines = [
            [stage.name, f"{file.rpartition('/')[2]}:{line}", f"{seconds / chain.time.total:.1%}"]
            for file, line, seconds in hottest_lines(stage)[:MAX_LINES]
        ]
        rows += lines or [[stage.name, "loaded without line information", ""]]
    return ["program", "hottest lines", ">of the chain"], rows


def slot(miss: Miss) -> str:
    return f"{miss.map}[{'other keys' if miss.key is None else miss.key}]"


def count(miss: Miss) -> str:
    return f"{'at most ' if miss.at_most else ''}{miss.count:,}"


def miss_table(usage: Usage) -> Rows:
    rows = [
        [m.site.stage.name, m.site.place, slot(m), m.why, count(m), f"{usage.watched(m):.3g} s"]
        for m in usage.worst_misses[:MAX_ROWS]
    ]
    return ["program", "site", "slot", "why", ">misses", ">watched"], rows


def miss_remarks(usage: Usage) -> Iterator[str]:
    if len(usage.misses) > MAX_ROWS:
        yield f"{_counted(len(usage.misses) - MAX_ROWS, 'more row')} are in --csv."
    for reason in dict.fromkeys(miss.at_most for miss in usage.worst_misses if miss.at_most):
        yield f'"At most", because {reason}.'
    if watched := sorted(each.least for each in usage.coverage.values() if each.least):
        span = " to ".join(dict.fromkeys(f"{seconds:.2g}" for seconds in (watched[0], watched[-1])))
        yield f"{_counted(len(watched), 'site')} watched, each for {span} s."
    sites = [(f"{site.place} in {site.stage.name}", each) for site, each in usage.coverage.items()]
    if names := [name for name, each in sites if each.let_go]:
        yield f"A breakpoint fired too often, and was let go: {listed(names)}."
    if names := [name for name, each in sites if not each.least]:
        yield f"Not watched for every cause: {listed(names)}. A longer profile may help."


def _print_chain(chain: Chain, usage: Usage, *, lines: bool) -> None:
    output.line()
    output.line(title(chain, usage))
    output.table(*stage_table(chain), indent="  ")
    for text in remarks(chain, usage):
        output.paragraph(f"  {text}", indent="  ")
    if lines:
        output.line()
        output.table(*line_table(chain), indent="  ")


def print_usage(usage: Usage, *, lines: bool) -> None:
    output.paragraph(headline(usage))
    if not usage.chains:
        return
    if usage.misses:
        output.line()
        output.table(*miss_table(usage), indent="  ")
    for chain in usage.chains[:MAX_CHAINS]:
        if chain.time.samples:
            _print_chain(chain, usage, lines=lines)
    output.line()
    for text in (*quiet_chains(usage), *miss_remarks(usage), *usage.notes, method(usage)):
        output.paragraph(text, indent="  ")
