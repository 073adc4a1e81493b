# SPDX-License-Identifier: GPL-2.0
"""Checks that captured code has the jump and the return that its kernel would emit on this CPU.

A replayed figure bears the name of the CPU that ran it. That name would mislead if the code was
emitted for another one: a return thunk alone makes a function call seven times as costly.
"""

from collections import Counter

from tailcost.results.cpu import Cpu
from tailcost.results.graph import Graph
from tailcost.results.mitigations import FLAW_OF, ITS, RETBLEED, SPECTRE_V2, UNKNOWN, Defences
from tailcost.results.records import Facts

# Names that do not tell which flaw a thunk is for: it had no symbol, or the kernel had only one.
ANY_THUNK = {"thunk", "__x86_return_thunk", "zen_return_thunk"}


class Fit:
    """One kernel's run, against the machine that replays it."""

    def __init__(self, facts: Facts, cpu: Cpu, here: Defences) -> None:
        self.facts, self.here = facts, here
        self.imitated = facts.imitation.defences if facts.imitation else None
        # A sketch has no clock. It is whatever its author wants to time.
        self.is_exempt = not facts.clock or (facts.clock == "real" and cpu.may_be(facts.processor))
        ours = facts.imitation.boot_options if facts.imitation else []
        self.users_options = list(Counter(facts.cmdline.split()) - Counter(ours))

    def _user_chose(self, *flaws: str) -> bool:
        """By --retpoline or --append, which the run's name or its boot options show."""
        prefixes = tuple(start for flaw in flaws for start in (f"{flaw}=", f"no{flaw}"))
        return any(each.startswith((*prefixes, "mitigations=off")) for each in self.users_options)

    def _predates(self, flaw: str) -> bool:
        """A kernel that does not know a flaw does nothing about it on the real CPU either."""
        reports = self.facts.mitigations
        return bool(reports) and flaw not in reports

    def indirect_jump(self, graph: Graph) -> str | None:
        """A graph with both direct and indirect sites does not say which kind the latter are."""
        return self.facts.defences.jump if graph.jump == "mixed" else graph.jump

    def has_jump(self, graph: Graph) -> bool:
        jump = self.indirect_jump(graph)
        if self.is_exempt or self.here.jump == UNKNOWN or self._user_chose(SPECTRE_V2, ITS):
            return True
        # Before 87c87ecd00c5 the JIT wrote the retpoline in line, whatever the CPU.
        in_line = not any(thunk.name.startswith("__x86_indirect") for thunk in graph.thunks)
        if jump == "retpoline" and in_line and self._predates(RETBLEED):
            return True
        if self.here.jump == "its" and self._predates(ITS):
            return jump == "plain"
        return jump == self.here.jump

    def overlooks_flaw(self) -> bool:
        """Whether the kernel saw this CPU, and does not know that it calls for a return thunk.

        Kernels list the affected CPUs, so one that is older than a CPU may call it unaffected.
        It does so on the real CPU too, which has no flag that could add a flaw.
        """
        flaw = FLAW_OF.get(self.here.returns)
        if not flaw or self.imitated != self.here:
            return False
        return self._predates(flaw) or self.facts.mitigations.get(flaw) == "Not affected"

    def has_return(self, graph: Graph) -> bool:
        wanted, emitted = self.here.returns, graph.returns
        flaws = [FLAW_OF[each] for each in (wanted, emitted) if each in FLAW_OF]
        if self.is_exempt or wanted in {UNKNOWN, emitted} or self._user_chose(*flaws):
            return True
        if wanted == "plain":
            return False
        # Return thunks came with Retbleed. A later kernel must have seen this CPU to choose.
        if self._predates(RETBLEED) or self.overlooks_flaw():
            return True
        return self.imitated == self.here and emitted in ANY_THUNK

    def cause(self) -> str:
        """Why the code is not what this CPU calls for, as a sentence without its full stop."""
        if self.imitated == self.here:
            return "This guest did not: its build lacks that, or emulation cannot bring it about"
        if self.facts.clock == "real":
            return f"This code was emitted on {self.facts.processor}"
        return "This code is from a guest that imitated another CPU: see vmtest.sh --cpu"

    def uses_ibrs(self) -> bool:
        """The older kind, which user space does not run under. The newer kinds stay on there."""
        if self.is_exempt or self._user_chose(SPECTRE_V2):
            return self.facts.defences.ibrs
        # Not what a guest reports, since its IBRS may only stand in for a newer kind.
        return self.here.ibrs or (self.imitated or self.facts.defences).ibrs
