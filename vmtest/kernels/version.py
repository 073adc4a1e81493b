# SPDX-License-Identifier: GPL-2.0
"""Kernel versions as people type them."""

import re
from dataclasses import dataclass
from typing import Self

# Debian writes 6.8~rc1, and uname -r says 6.8.0-rc1.
PATTERN = re.compile(
    r"(?:linux-|v)?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,4}|[xy]))?(?:[-~]?rc(\d{1,2}))?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Version:
    """One release, or a whole series if it has no patch level."""

    major: int
    minor: int
    patch: int | None = None
    rc: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = PATTERN.fullmatch(text.strip())
        return cls._from_match(match) if match else None

    @classmethod
    def of_release(cls, text: str) -> Self | None:
        """Parse the release that a tag, file name or package version starts with.

        It is never a series: here v5.10 is 5.10.0.
        """
        match = PATTERN.match(text)
        if not match:
            return None
        version = cls._from_match(match)
        return cls(version.major, version.minor, version.patch or 0, version.rc)

    @classmethod
    def _from_match(cls, match: re.Match[str]) -> Self:
        major, minor, patch, rc = (int(n) if n and n.isdigit() else None for n in match.groups())
        return cls(major or 0, minor or 0, patch if rc is None else patch or 0, rc)

    @property
    def series(self) -> tuple[int, int]:
        return self.major, self.minor

    @property
    def order(self) -> tuple[int, int, int, bool, int]:
        """A sort key, in which an -rc comes before its release."""
        return self.major, self.minor, self.patch or 0, self.rc is None, self.rc or 0

    @property
    def tag(self) -> str:
        """The name of a release upstream, less the v."""
        patch = f".{self.patch}" if self.patch else ""
        return f"{self.major}.{self.minor}{patch}" + ("" if self.rc is None else f"-rc{self.rc}")

    def accepts(self, release: "Version") -> bool:
        """Whether a release is this version, or belongs to this series."""
        return release.series == self.series if self.patch is None else release == self

    def __str__(self) -> str:
        return f"v{self.tag}" + (".0" if self.patch == 0 and self.rc is None else "")
