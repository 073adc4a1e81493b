# SPDX-License-Identifier: GPL-2.0
"""Says what got worse between two audits. Both are given in their JSON form.

Lines, offsets and names change with ordinary edits, so a site or a finding is new only if no old
one can be paired with it. The closest pairs are made first.
"""

import bisect
import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from tailcost.audit.choices import KERNEL_NAME
from tailcost.audit.findings import abridged
from tailcost.audit.kinds import FindingKind, Severity
from tailcost.audit.prediction import DEPENDS, DIRECT
from tailcost.errors import TailcostError

MAX_SIZE = 256 << 20


class _Placed(msgspec.Struct, kw_only=True):
    program: str
    function: str
    offset: int
    file: str | None
    line: int | None

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"{self.function}+{self.offset}"


class _Site(_Placed):
    map: str
    keys: tuple[int, ...]
    jump: str
    why: str
    targets: list[str]
    remedy: str


class _Finding(_Placed):
    severity: Severity
    kind: str
    text: str
    remedy: str
    rule: str | None = None


class _Named(msgspec.Struct):
    name: str


class _Longest(msgspec.Struct):
    calls: int | None
    exact: bool
    programs: list[str]
    search_finished: bool = False

    @property
    def is_proved(self) -> bool:
        return self.exact or self.search_finished

    @property
    def known(self) -> int | None:
        """Earlier releases wrote 0 for a path that is unknown."""
        return self.calls if self.calls or self.exact else None


class SavedAudit(msgspec.Struct):
    """The fields of an audit's JSON that are compared."""

    object: str
    kernel: str | None
    programs: list[_Named]
    arrays: list[_Named]
    sites: list[_Site]
    longest_path: _Longest
    cycles: list[list[str]]
    findings: list[_Finding]

    @property
    def edges(self) -> set[tuple[str, str]]:
        return {(site.program, target) for site in self.sites for target in site.targets}


class _SavedFile(msgspec.Struct):
    format: Literal[1]
    audits: Annotated[list[SavedAudit], msgspec.Meta(min_length=1)]


class Regression(NamedTuple):
    where: str
    text: str
    remedy: str = ""


class AuditDiff(NamedTuple):
    old: SavedAudit
    new: SavedAudit
    regressions: list[Regression]


def from_fields(fields: dict[str, Any]) -> SavedAudit:
    return msgspec.convert(fields, SavedAudit)


def read_json(path: Path) -> list[SavedAudit]:
    with path.open("rb") as file:
        data = file.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise TailcostError(f"{path} is larger than {MAX_SIZE >> 20} MiB, the limit.")
    try:
        # json.loads() takes the byte order mark or the UTF-16 that a shell's > may have written.
        return msgspec.convert(json.loads(data), _SavedFile).audits
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise TailcostError(
            f"the baseline {path} is no object, snapshot or output of 'audit --json': {error}."
        ) from error


def _counterpart(new: SavedAudit, olds: Sequence[SavedAudit]) -> SavedAudit:
    """Pick the only old audit, or else the one of the same file name."""
    for part in (str, lambda name: Path(name).name):
        same = [old for old in olds if len(olds) == 1 or part(old.object) == part(new.object)]
        if len(same) == 1:
            return same[0]
    names = abridged(old.object for old in olds)
    raise TailcostError(f"the baseline has no single audit with the name of {new.object}: {names}.")


Item = TypeVar("Item", bound=_Placed)


def _unpaired(
    olds: Sequence[Item],
    news: Sequence[Item],
    likenesses: Sequence[Callable[[Item], Iterable[Hashable]]],
    covers: Callable[[Item, Item], bool],
) -> list[Item]:
    """Return the new items that are left once each old one has been paired with at most one.

    Each likeness gives an item's marks, and two items with a mark in common are alike. An old item
    must also cover the new one, by being at least as bad.
    """
    free, left = dict(enumerate(olds)), list(news)
    for marks in likenesses:
        index: dict[Hashable, dict[int, Item]] = defaultdict(dict)
        for number, old in free.items():
            for mark in marks(old):
                index[mark][number] = old
        waiting, left = left, []
        for new in waiting:
            alike = (n for mark in marks(new) for n, old in index[mark].items() if covers(old, new))
            if (paired := next(alike, None)) is None:
                left.append(new)
                continue
            for mark in marks(free.pop(paired)):
                index[mark].pop(paired, None)
    return left


class _Pair:
    def __init__(self, old: SavedAudit, new: SavedAudit) -> None:
        self.old, self.new = old, new
        # The kernel knows more than a file tells, and cuts the names of maps.
        self.old_is_loaded = bool(old.kernel and not new.kernel)
        self._cut = KERNEL_NAME if old.kernel or new.kernel else None
        self._programs = {p.name for p in old.programs} & {p.name for p in new.programs}
        old_maps, new_maps = ({a.name[: self._cut] for a in each.arrays} for each in (old, new))
        self._maps = old_maps & new_maps

    def _program(self, item: _Placed) -> str:
        """All programs that only one side has count as one, since they may have been renamed."""
        return item.program if item.program in self._programs else ""

    def _map(self, site: _Site) -> frozenset[str]:
        return frozenset(name[: self._cut] for name in site.map.split()) & self._maps

    def sites(self) -> Iterator[Regression]:
        def exactly(site: _Site) -> list[Hashable]:
            return [(site.program, site.function, site.map, site.keys, site.why, site.line)]

        def moved(site: _Site) -> list[Hashable]:
            return [(self._program(site), self._map(site), site.keys, site.why)]

        def edited(site: _Site) -> list[Hashable]:
            traits = [*(site.keys or [None]), site.why]
            return [(self._program(site), self._map(site), trait) for trait in traits]

        def in_another_program(site: _Site) -> list[Hashable]:
            return [(self._map(site), site.keys, site.why)]

        def as_it_was_loaded(site: _Site) -> list[Hashable]:
            return [(self._program(site), self._map(site))] if self.old_is_loaded else []

        def covers(old: _Site, new: _Site) -> bool:
            return new.jump == DEPENDS or old.jump not in (DIRECT, DEPENDS)

        olds = [site for site in self.old.sites if site.jump != DIRECT or self.old_is_loaded]
        news = [site for site in self.new.sites if site.jump != DIRECT]
        news.sort(key=lambda site: site.jump == DEPENDS)
        likenesses = exactly, moved, edited, in_another_program, as_it_was_loaded
        for site in _unpaired(olds, news, likenesses, covers):
            keys = f" (keys {abridged(site.keys)})" if site.keys else ""
            text = f"a new {site.jump} tail call: {site.why}"
            if site.jump == DEPENDS:
                text = f"a new tail call whose jump depends {site.why}"
            yield Regression(site.where, f"in {site.program}: {text}{keys}", site.remedy)

    def findings(self) -> Iterator[Regression]:
        def exactly(finding: _Finding) -> list[Hashable]:
            return [(finding.kind, finding.program, finding.text)]

        def edited(finding: _Finding) -> list[Hashable]:
            keys = tuple(re.findall(r"\[\d+\]", finding.text))
            is_of_a_path = finding.kind in (FindingKind.NEAR_LIMIT, FindingKind.OVER_LIMIT)
            return [(finding.kind, "" if is_of_a_path else self._program(finding), keys)]

        def covers(old: _Finding, new: _Finding) -> bool:
            return old.severity.rank <= new.severity.rank and old.rule in (None, new.rule)

        apart = (FindingKind.INDIRECT, FindingKind.DEPENDS, FindingKind.CYCLE)
        news = [each for each in self.new.findings if each.kind not in apart]
        if self.old_is_loaded:  # and so says nothing of what other kernels refuse
            news = [each for each in news if not each.rule or each.severity is Severity.ERROR]
        for each in _unpaired(self.old.findings, news, (exactly, edited), covers):
            text = f"in {each.program}: a new {each.severity}: {each.text} [{each.kind}]"
            yield Regression(each.where, text, each.remedy)

    def paths(self) -> Iterator[Regression]:
        before, after = self.old.longest_path.known, self.new.longest_path.known
        # If the old search gave up, a higher figure counts only with a call that is new.
        may_have_grown = self.old.longest_path.is_proved or not self.new.edges <= self.old.edges
        if before is not None and after is None:
            yield Regression(self.new.object, f"the longest path was {before}, and is now unknown")
        elif before is not None and after is not None and after > before and may_have_grown:
            route = abridged(self.new.longest_path.programs, " -> ")
            yield Regression(
                self.new.object, f"the longest path grew from {before} to {after}: {route}"
            )
        sizes = sorted(map(len, self.old.cycles))
        unchanged = set(map(tuple, self.old.cycles))
        for cycle in sorted(self.new.cycles, key=lambda each: tuple(each) not in unchanged):
            if (at := bisect.bisect_left(sizes, len(cycle))) < len(sizes):
                del sizes[at]
            else:
                yield Regression(self.new.object, f"a new or longer cycle: {abridged(cycle)}")


def compare(olds: Sequence[SavedAudit], new: SavedAudit) -> AuditDiff:
    pair = _Pair(_counterpart(new, olds), new)
    return AuditDiff(pair.old, new, [*pair.sites(), *pair.findings(), *pair.paths()])
