# SPDX-License-Identifier: GPL-2.0
"""Names a CPU and its architecture, in the same way everywhere."""

import re
from dataclasses import dataclass
from pathlib import Path

X86_64 = "x86_64"


def arch_name(uname: str) -> str:
    """An architecture as kernel developers and --arch call it, from what uname -m says."""
    return {"aarch64": "arm64"}.get(uname, uname)


@dataclass(frozen=True)
class Cpu:
    name: str  # with "(virtual)" under a hypervisor
    family: str = ""
    model: str = ""

    @classmethod
    def named(cls, name: str, family: str, model: str, *, virtual: bool) -> "Cpu":
        return cls(f"{name} (virtual)" if virtual else name, family, model)

    @classmethod
    def of_this_machine(cls) -> "Cpu":
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        fields = dict(re.findall(r"^(.+?)\s*: (.*)", first, re.MULTILINE))
        return cls.named(
            fields.get("model name", "an unknown CPU"),
            fields.get("cpu family", ""),
            fields.get("model", ""),
            virtual="hypervisor" in fields.get("flags", "").split(),
        )

    @property
    def generation(self) -> str:
        """Its family and model. A hypervisor may give several generations of CPU one name."""
        return f"family {self.family}, model {self.model}" if self.family else ""

    def may_be(self, other: "Cpu") -> bool:
        """Whether two can be the same CPU. Older files do not record the generation."""
        generations = {self.generation, other.generation} - {""}
        return self.name == other.name and len(generations) <= 1

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.name, self.generation)))
