# SPDX-License-Identifier: GPL-2.0
"""Finds and downloads Ubuntu's mainline builds and kernel.org's tarballs.

Each download is checked against the site's list of SHA-256 sums.
"""

import http.client
import os
import re
import shutil
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from vmtest.arch import X86_64, Arch
from vmtest.errors import NotOfferedError, VmtestError, say
from vmtest.kernels import cache
from vmtest.kernels.version import Version

TIMEOUT = 20
MAINLINE_ATTEMPTS = 12  # builds are often missing, several in a row
NETWORK_ERRORS = (OSError, ValueError, http.client.HTTPException)


@dataclass(frozen=True)
class Download:
    folder: str
    name: str
    sha256: str
    version: Version

    def fetch(self, folder: Path) -> Path:
        url, path = f"{self.folder}/{self.name}", folder / self.name
        say(f"fetching {url}")
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT) as body, path.open("wb") as file:
                shutil.copyfileobj(body, file)
        except NETWORK_ERRORS as error:
            raise VmtestError(f"cannot download {url}: {error}") from error
        if cache.file_digest(path) != self.sha256:
            raise VmtestError(f"{url} does not have the checksum that the site lists. Try again.")
        return path


def _page(url: str) -> str:
    """Fetch a web page, or return an empty string if there is no such page."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT) as body:
            return str(body.read(), errors="replace")
    except NETWORK_ERRORS as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == http.client.NOT_FOUND:
            return ""
        raise NotOfferedError(f"cannot read {url}: {getattr(error, 'reason', error)}") from error


def _checksums(url: str) -> dict[str, str]:
    """Read a list of SHA-256 sums. A name with a slash is ignored: it could leave our folder."""
    lines = re.findall(r"^([0-9a-f]{64}) [ *](\w[^/\s]*)\s*$", _page(url), re.MULTILINE)
    return {name: checksum for checksum, name in lines}


def _site(setting: str, default: str) -> str:
    return (os.environ.get(setting) or default).rstrip("/")


def _stamp(deb: Download) -> str:
    """Return a package's version, as in 5.16.0-051600.202201092355."""
    return deb.name.split("_")[-2]


def _mainline_build(site: str, version: Version, arch: Arch) -> list[Download]:
    """List the image and module packages of one of Ubuntu's builds, if it has that version."""
    for folder in (f"{site}/v{version.tag}/{arch.debian}", f"{site}/v{version.tag}"):
        debs = [
            Download(folder, name, checksum, version)
            for name, checksum in _checksums(f"{folder}/CHECKSUMS").items()
            if re.fullmatch(rf"linux-(image|modules)-.*-generic_.*_{arch.debian}\.deb", name)
        ]
        # A folder can hold two builds, as v5.16's does. Their stamps are dates.
        if stamps := [_stamp(deb) for deb in debs if deb.name.startswith("linux-image")]:
            return [deb for deb in debs if _stamp(deb) == max(stamps)]
    return []


def find_mainline(wanted: Version, arch: Arch = X86_64) -> list[Download]:
    site = _site("TAILCOST_MAINLINE_MIRROR", "https://kernel.ubuntu.com/mainline")
    versions = [wanted]
    if wanted.patch is None:
        tags = re.findall(r'href="(v[\d.]+(?:-rc\d+)?)/"', _page(f"{site}/"))
        listed = filter(None, map(Version.of_release, tags))
        versions = sorted(filter(wanted.accepts, listed), key=lambda v: v.order, reverse=True)
    for version in versions[:MAINLINE_ATTEMPTS]:
        if debs := _mainline_build(site, version, arch):
            return debs
    raise NotOfferedError("not there")


def find_tarball(wanted: Version) -> Download:
    if wanted.rc is not None:
        raise NotOfferedError(
            f"it lists no checksum for an -rc; from a clone, use -k TREE@{wanted}"
        )
    site = _site("TAILCOST_KERNEL_ORG_MIRROR", "https://www.kernel.org/pub/linux/kernel")
    folder = f"{site}/v{wanted.major}.x"
    tarballs = [
        Download(folder, name, checksum, version)
        for name, checksum in _checksums(f"{folder}/sha256sums.asc").items()
        if (version := Version.of_release(name))
        and name == f"linux-{version.tag}.tar.xz"
        and wanted.accepts(version)
    ]
    if not tarballs:
        raise NotOfferedError("not there")
    return max(tarballs, key=lambda tarball: tarball.version.order)
