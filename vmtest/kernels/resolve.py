# SPDX-License-Identifier: GPL-2.0
"""Turns the argument of -k into a kernel, or into a source tree to build one from."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from vmtest import tools
from vmtest.arch import X86_64, Arch
from vmtest.errors import NotOfferedError, VmtestError
from vmtest.kernels import cache, debian, image, sites, source
from vmtest.kernels.kernel import VMLINUX, Kernel, check_entry, unpack_debs
from vmtest.kernels.source import OLDEST, Commit, Folder, Source
from vmtest.kernels.version import Version

Fetcher = Callable[[Version, Path], None]
DEB_MAGIC = b"!<arch>\ndebian-binary"
TARBALL_SUFFIXES = (".tar", ".tgz", ".txz")
CHECKS = {"kernels": check_entry, "sources": source.check_entry}


def _debian_kernel(arch: Arch, wanted: Version, entry: Path) -> None:
    offer = debian.find(wanted, debian.IMAGE, arch)
    unpack_debs(debian.download(offer, entry), entry, offer.origin)
    image.extract_vmlinux(entry / "vmlinuz", entry / VMLINUX)


def _mainline_kernel(arch: Arch, wanted: Version, entry: Path) -> None:
    debs = sites.find_mainline(wanted, arch)
    origin = f"Ubuntu mainline, v{debs[0].version.tag}"
    unpack_debs([deb.fetch(entry) for deb in debs], entry, origin)
    _require_version(
        wanted,
        Version.of_release(image.read(entry / "vmlinuz").release.replace("-", " ", 1)),
        origin,
    )


def _debian_source(wanted: Version, entry: Path) -> None:
    offer = debian.find(wanted, debian.SOURCE)
    source.unpack_source_deb(debian.download(offer, entry)[0], entry, offer.origin)


def _kernel_org_source(wanted: Version, entry: Path) -> None:
    tarball = sites.find_tarball(wanted)
    source.unpack_tarball(tarball.fetch(entry), entry, f"kernel.org, {tarball.name}")
    _require_version(wanted, source.from_entry(entry).version(), tarball.name)


def _require_version(wanted: Version, got: Version | None, origin: str) -> None:
    """Refuse a download of another version. An -rc is ignored, since Ubuntu spells it otherwise."""
    if not got or got.series != wanted.series or wanted.patch not in {None, got.patch}:
        raise VmtestError(f"{origin} holds {got or 'an unknown version'}, not {wanted}.")


def _first_offer(section: str, name: str, wanted: Version, fetchers: dict[str, Fetcher]) -> Path:
    """Return the cache entry for a version, filled from the first site that has it.

    The entry has the name that was asked for, such as v6.12, so later runs ask no site.
    """

    def fill(entry: Path) -> None:
        reasons = []
        for site, fetch in fetchers.items():
            try:
                fetch(wanted, entry)
            except NotOfferedError as reason:
                reasons.append(f"{site}: {reason}")
                continue
            for download in (*entry.glob("*.deb"), *entry.glob("*.tar.*")):
                download.unlink()
            return
        raise NotOfferedError("\n".join(reasons))

    return cache.entry(section, name, fill, CHECKS[section])


def _by_version(wanted: Version, arch: Arch, *, from_source: bool) -> Kernel | Source:
    """Find a prebuilt kernel of this version, or else its source."""
    if wanted.series < OLDEST:
        raise VmtestError(f"{wanted} is too old: the suite needs Linux 4.19 or later.")
    reasons = []
    if not from_source:
        try:
            prebuilt: dict[str, Fetcher] = {
                "Debian": partial(_debian_kernel, arch),
                "Ubuntu mainline": partial(_mainline_kernel, arch),
            }
            name = debian.cache_name(str(wanted), arch)
            return Kernel.from_entry(_first_offer("kernels", name, wanted, prebuilt))
        except NotOfferedError as reason:
            reasons.append(str(reason))
    try:
        sources = {"Debian's sources": _debian_source, "kernel.org": _kernel_org_source}
        return source.from_entry(_first_offer("sources", str(wanted), wanted, {**sources}))
    except NotOfferedError as reason:
        raise VmtestError(
            "\n".join(
                [f"cannot find {wanted}.", *reasons, str(reason), "--list shows what Debian has."]
            )
        ) from None


def _by_file(path: Path) -> Kernel | Source:
    """Open a bzImage, a kernel or source .deb, or a source tarball."""
    with path.open("rb") as file:
        is_deb = file.read(len(DEB_MAGIC)) == DEB_MAGIC
    is_tarball = any(suffix in TARBALL_SUFFIXES for suffix in path.suffixes[-2:])
    is_image = not is_deb and not is_tarball
    if is_image and not image.is_packed(path):
        image.read(path)
        return Kernel(path.absolute(), path.name)

    name = f"file-{cache.file_digest(path)[:12]}"
    if is_image:
        entry = cache.entry(
            "kernels", name, lambda to: image.copy_unpacked(path, to / "vmlinuz", str(path))
        )
        return Kernel.from_entry(entry, path.name)
    if is_deb and not tools.run(["dpkg-deb", "--field", path.absolute(), "Package"]).startswith(
        "linux-source"
    ):
        entry = cache.entry(
            "kernels", name, lambda to: unpack_debs([path], to, path.name), check_entry
        )
        return Kernel.from_entry(entry, path.name)
    unpack = source.unpack_source_deb if is_deb else source.unpack_tarball
    entry = cache.entry("sources", name, lambda to: unpack(path, to, path.name), source.check_entry)
    return source.from_entry(entry)


def _expand_home(text: str) -> Path:
    """Expand ~ as a shell does, which keeps an unknown ~name. Path.expanduser() would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _by_path(spec: str) -> Kernel | Source:
    """Open a file, a source tree, or TREE@REV."""
    path = _expand_home(spec)
    if path.is_file():
        return _by_file(path)
    if spec and path.is_dir():
        Folder(path, spec).version()
        return Folder(path, source.describe_folder(path))
    # Both a folder's name and a revision such as HEAD@{1} may hold an @.
    for at in reversed([i for i, character in enumerate(spec) if character == "@"]):
        if (tree := _expand_home(spec[:at])).is_dir():
            commit = Commit(tree, spec[at + 1 :] or "HEAD")
            commit.version()
            return commit
    raise VmtestError(
        f"{spec!r} is not a version such as v6.12, a file, a folder or TREE@REV.\n"
        "--list shows the versions that Debian has."
    )


def _find(spec: str, arch: Arch, *, from_source: bool) -> Kernel | Source:
    """Return what one -k argument names. With from_source, only a source tree will do."""
    from_source |= spec.lower().startswith("build:")
    name = spec[len("build:") :] if spec.lower().startswith("build:") else spec
    version = Version.parse(name)
    # "linux-6.12" means the folder of that name if there is one. "v6.12" always means the version.
    if version and not (name.lower().startswith("linux-") and Path(name).exists()):
        return _by_version(version, arch, from_source=from_source)
    found = _by_path(name)
    if from_source and isinstance(found, Kernel):
        raise VmtestError(f"{name} is already built. Give a version, a source tree or a tarball.")
    return found


def resolve(spec: str, arch: Arch = X86_64, *, from_source: bool = False) -> Kernel | Source:
    found = _find(spec, arch, from_source=from_source)
    if isinstance(found, Source):
        found.arch = arch
    elif found.arch is not arch:
        raise VmtestError(
            f"{spec} is a kernel for {found.arch.name}. Add --arch {found.arch.name}."
        )
    return found


def _newest(offers: list[debian.Offer]) -> dict[tuple[int, int], debian.Offer]:
    """Keep the newest offer of each series, which is the one that -k takes."""
    return {offer.version.series: offer for offer in reversed(offers)}


def print_offers(arch: Arch) -> None:
    print(f"{'-k':8}{'release':10}{'build:':10}from")
    seen = set()
    for suite in debian.SUITES:
        sources = _newest(debian.offers(suite, debian.SOURCE))
        newest = _newest(debian.offers(suite, debian.IMAGE, arch))
        for series, offer in newest.items():
            if series not in seen:
                seen.add(series)
                buildable = sources[series].version.tag if series in sources else "-"
                print(f"{Version(*series)!s:8}{offer.version.tag:10}{buildable:10}Debian {suite}")
    print("Other versions from v4.19 on come from Ubuntu's mainline builds, or from kernel.org.")
