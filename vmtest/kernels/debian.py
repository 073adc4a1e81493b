# SPDX-License-Identifier: GPL-2.0
"""Fetches kernels and sources from Debian.

apt downloads and verifies them. It keeps its state in our cache, so it needs no root.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

from vmtest import tools
from vmtest.arch import X86_64, Arch
from vmtest.errors import NotOfferedError, VmtestError, say
from vmtest.kernels import cache
from vmtest.kernels.version import Version

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
INDEX_LIFETIME = 6 * 3600

# The oldest and newest series that a suite may carry. The suites are searched in this order.
SUITES = {
    "bullseye": ((5, 10), (5, 10)),
    "bookworm": ((6, 1), (6, 1)),
    "trixie": ((6, 12), (6, 12)),
    "forky": ((6, 13), (999, 0)),
    "trixie-backports": ((6, 13), (999, 0)),
}
MAIN_ARCHIVE = {*SUITES, "oldstable", "stable", "testing", "unstable", "sid"}

# The cloud flavour boots quickest. From 6.19 the image is in linux-binary.
IMAGE = re.compile(
    r"linux-(?:image|binary|binary-unsigned)-(\d+\.\d+\.\d.*-cloud-(?:amd64|arm64))(?:-unsigned)?"
)
SOURCE = re.compile(r"linux-source-(\d+\.\d+)")


@dataclass(frozen=True)
class Offer:
    """The packages that make up one kernel, or its source."""

    version: Version
    suite: str
    packages: tuple[str, ...]
    package_version: str
    arch: Arch

    @property
    def origin(self) -> str:
        return f"Debian {self.suite}, {self.package_version}"


def cache_name(name: str, arch: Arch) -> str:
    """The name of a cache entry that each architecture has its own of."""
    return name if arch is X86_64 else f"{name}-{arch.name}"


def mirror() -> str:
    """Return the address of Debian's archive, from the environment or from apt's sources."""
    if setting := os.environ.get("TAILCOST_DEBIAN_MIRROR"):
        return setting
    if shutil.which("apt-get"):
        query = [
            "apt-get",
            "indextargets",
            "--no-release-info",
            "--format",
            "$(RELEASE) $(REPO_URI)",
        ]
        for line in tools.run(query).splitlines():
            release, _, uri = line.partition(" ")
            if release in MAIN_ARCHIVE and uri.rstrip("/").endswith("debian"):
                return uri
    raise NotOfferedError("apt names no Debian mirror here; set TAILCOST_DEBIAN_MIRROR")


def _configure(state: Path, suite: str, arch: Arch, uri: str) -> None:
    """Write an apt configuration that knows only one suite, and keeps all its files in state."""
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state / "empty").mkdir(exist_ok=True)
    (state / "status").touch()
    (state / "sources.list").write_text(
        f"deb [arch={arch.debian} signed-by={KEYRING}] {uri} {suite} main\n"
    )
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::Etc::Preferences": state / "status",
        "Dir::Etc::PreferencesParts": state / "empty",
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": state / "status",
        "Dir::Cache": state,
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "APT::Architecture": arch.debian,
        "Acquire::Languages": "none",
    }
    # The machine's proxy settings still apply. Its hooks and extra indexes must not.
    cleared = ("APT::Update", "APT::Default-Release", "Acquire::IndexTargets")
    (state / "apt.conf").write_text(
        "".join(f"#clear {name};\n" for name in cleared)
        + "".join(f'{name} "{value}";\n' for name, value in settings.items())
        + "Acquire::IndexTargets::deb::Packages::MetaKey "
        + '"$(COMPONENT)/binary-$(ARCHITECTURE)/Packages";\n'
    )


@contextmanager
def _apt(suite: str, arch: Arch) -> Iterator[list[str | Path]]:
    """Yield the options that point apt at one suite, after updating that suite's index if old."""
    uri = mirror()
    if not KEYRING.exists():
        raise NotOfferedError(
            "Debian's keys are missing: install debian-archive-keyring, or run 'make setup'"
        )
    with cache.workspace("apt", f"{cache_name(suite, arch)}-{cache.digest(uri)}") as state:
        options: list[str | Path] = ["-c", state / "apt.conf"]
        stamp = state / "updated"
        _configure(state, suite, arch, uri)
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > INDEX_LIFETIME:
            say(f"reading the index of Debian {suite}")
            try:
                tools.run(["apt-get", *options, "update", "-qq", "--error-on=any"])
            except VmtestError as error:
                raise NotOfferedError(str(error)) from error
            stamp.touch()
        yield options


def offers(suite: str, pattern: re.Pattern[str], arch: Arch = X86_64) -> list[Offer]:
    """List the packages of a suite that match IMAGE or SOURCE, the newest first."""
    with _apt(suite, arch) as options:
        known = set(tools.run(["apt-cache", *options, "pkgnames", "linux-"]).split())
        names = {name: match[1] for name in sorted(known) if (match := pattern.fullmatch(name))}
        stanzas = tools.run(["apt-cache", *options, "show", *names]) if names else ""
    found = []
    for stanza in filter(None, stanzas.split("\n\n")):
        fields = HeaderParser().parsestr(stanza)
        name, version = fields["Package"], Version.of_release(fields["Version"])
        if not version or "linux-binary-" in fields.get("Depends", ""):
            continue
        modules = {f"linux-modules-{names[name]}"} & known
        found.append(Offer(version, suite, (name, *modules), fields["Version"], arch))
    return sorted(found, key=lambda offer: offer.version.order, reverse=True)


def find(wanted: Version, pattern: re.Pattern[str], arch: Arch = X86_64) -> Offer:
    """Return the newest offer of a version or series, from the first suite that has one."""
    nearest = ""
    for suite, (oldest, newest) in SUITES.items():
        if not oldest <= wanted.series <= newest:
            continue
        for offer in offers(suite, pattern, arch):
            if wanted.accepts(offer.version):
                return offer
            if offer.version.series == wanted.series and not nearest:
                nearest = f"; it has {offer.version}"
    raise NotOfferedError(f"not there{nearest}")


def fetch(suite: str, arch: Arch, packages: Sequence[str], folder: Path) -> list[Path]:
    with _apt(suite, arch) as options:
        tools.run(["apt-get", *options, "download", "-qq", *packages], cwd=folder)
    return sorted(folder.glob("*.deb"))


def download(offer: Offer, folder: Path) -> list[Path]:
    say(f"fetching {offer.packages[0]} from {offer.origin}")
    pinned = [f"{name}={offer.package_version}" for name in offer.packages]
    return fetch(offer.suite, offer.arch, pinned, folder)
