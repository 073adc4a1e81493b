# SPDX-License-Identifier: GPL-2.0
"""Ubuntu's mainline builds and kernel.org, as a loopback server that holds Debian's kernels."""

import functools
import hashlib
import http.server
import io
import tarfile
import threading

import pytest

from support import run, vmtest
from vmtest.errors import VmtestError
from vmtest.kernels import debian, sites
from vmtest.kernels.resolve import resolve
from vmtest.kernels.source import JIT
from vmtest.kernels.version import Version


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    offer = debian.find(Version(5, 10), debian.IMAGE)
    return debian.download(offer, tmp_path_factory.mktemp("package"))[0]


@pytest.fixture(scope="module")
def tree():
    return resolve("build:v5.10")


@pytest.fixture
def site(tmp_path, monkeypatch, package, tree):
    """With an empty cache, and with Debian out of the way."""
    root = tmp_path / "site"
    root.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("TAILCOST_DEBIAN_MIRROR", f"{url}/debian")
        monkeypatch.setenv("TAILCOST_MAINLINE_MIRROR", f"{url}/mainline")
        monkeypatch.setenv("TAILCOST_KERNEL_ORG_MIRROR", f"{url}/kernel")
        monkeypatch.setenv("TAILCOST_CACHE", str(tmp_path / "cache"))
        yield root
        server.shutdown()


def publish(folder, index, name, data):
    folder.mkdir(parents=True)
    (folder / name).write_bytes(data)
    (folder / index).write_text(
        f"# Checksums-Sha256:\n{hashlib.sha256(data).hexdigest()}  {name}\n"
    )
    return folder / name


def publish_build(site, folder, package):
    name = "linux-image-unsigned-5.10.0-051000-generic_5.10.0-051000.202012132330_amd64.deb"
    return publish(site / "mainline" / folder, "CHECKSUMS", name, package.read_bytes())


def cached(site):
    return [path.name for path in site.parent.glob("cache/[ks]*/*")]


def test_a_package_as_a_file(package):
    assert vmtest("-k", package, "--", "uname", "-r").stdout.startswith("5.10.0-")


@pytest.mark.parametrize(("wanted", "folder"), [("v5.10", "v5.10/amd64"), ("v5.10.0", "v5.10")])
def test_mainline(site, package, wanted, folder):
    publish_build(site, folder, package)
    (site / "mainline/v5.10.1/amd64").mkdir(parents=True)  # a newer one that failed to build
    done = vmtest("-k", wanted, "--", "uname", "-r")
    assert done.stdout.startswith("5.10.0-")
    assert "Ubuntu mainline, v5.10" in done.stderr


def test_of_two_builds_in_a_folder_the_newer_is_taken(site):
    names = [
        f"linux-{part}-5.16.0-051600-generic_5.16.0-051600.{stamp}_amd64.deb"
        for stamp, parts in {
            "202201091830": ("image-unsigned", "modules"),
            "202201092355": ("image-unsigned", "modules"),
            "202201100100": ("modules",),  # whose image failed to build
        }.items()
        for part in parts
    ]
    (site / "mainline/v5.16/amd64").mkdir(parents=True)
    index = "".join(f"{'0' * 64}  {name}\n" for name in names)
    (site / "mainline/v5.16/amd64/CHECKSUMS").write_text(index)
    assert [deb.name for deb in sites.find_mainline(Version(5, 16, 0))] == names[2:4]


def test_a_damaged_kernel_is_fetched_again(site, package):
    publish_build(site, "v5.10/amd64", package)
    image = resolve("v5.10.0").image
    whole = image.read_bytes()
    for damage in (whole[:-9] + b"scribbled", b""):
        image.write_bytes(damage)
        assert resolve("v5.10.0").image.read_bytes() == whole


def test_an_exact_version_is_not_replaced(site, package):
    publish_build(site, "v5.10/amd64", package)
    assert "cannot find v5.10.5" in vmtest("-k", "v5.10.5", status=125).stderr
    publish_build(site, "v5.10.5/amd64", package)
    assert "not v5.10.5" in vmtest("-k", "v5.10.5", status=125).stderr
    assert not cached(site)


@pytest.mark.parametrize(("damage", "words"), [("cut", "checksum"), ("gone", "cannot download")])
def test_a_bad_download_leaves_nothing(site, package, damage, words):
    path = publish_build(site, "v5.10/amd64", package)
    path.write_bytes(path.read_bytes()[:-1]) if damage == "cut" else path.unlink()
    assert words in vmtest("-k", "v5.10.0", status=125).stderr
    assert not cached(site)


def test_a_full_disk_leaves_nothing(site, package):
    publish_build(site, "v5.10/amd64", package)
    (site.parent / "cache").mkdir()
    script = """mount -t tmpfs -o size=8m tmpfs "$TAILCOST_CACHE" && ./vmtest.sh -k v5.10.0
                echo "status $?"; ls -A "$TAILCOST_CACHE/kernels" """
    done = run("unshare", "--mount", "sh", "-c", script)
    assert "No space left" in done.stderr
    assert done.stdout == "status 125\n"


def test_kernel_org(site, tree):
    """With the files that identify a tree: from there on it is built like any other."""
    version = tree.version()
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:xz") as tar:
        for name in ("Makefile", JIT):
            tar.add(tree.path / name, f"linux-{version.tag}/{name}")
    publish(site / "kernel/v5.x", "sha256sums.asc", f"linux-{version.tag}.tar.xz", data.getvalue())
    found = resolve("v5.10")
    assert (found.version(), found.read(JIT)) == (version, tree.read(JIT))
    assert found.origin.startswith("kernel.org")


@pytest.mark.parametrize("way", ["dots", "link"])
def test_an_archive_cannot_write_outside_its_folder(site, tmp_path, way):
    outside = tmp_path / "outside"
    outside.mkdir()
    with tarfile.open(tmp_path / "linux.tar.gz", "w:gz") as tar:
        link = tarfile.TarInfo("linux/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("linux/link/x" if way == "link" else "../" * 4 + "outside/x"))
    with pytest.raises(VmtestError):
        resolve(str(tmp_path / "linux.tar.gz"))
    assert not list(outside.iterdir())
    assert not cached(site)
