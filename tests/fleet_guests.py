# SPDX-License-Identifier: GPL-2.0
"""Servers for the fleet's test: Debian with GRUB, systemd and sshd, under QEMU, on loopback."""

import inspect
import shutil
import socket
import struct
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

from support import run
from vmtest import tools
from vmtest.guests import cpus, qemu
from vmtest.kernels import cache, debian
from vmtest.kernels.version import Version

SUITE = "bookworm"
PACKAGES = (
    "linux-image-cloud-amd64,initramfs-tools,zstd,grub2-common,grub-pc-bin,"
    "systemd-sysv,dbus,udev,openssh-server,python3,sudo"
)
SECTOR, FIRST_SECTOR, SECTORS = 512, 2048, 4 << 20
BOOT_TIMEOUT = 600

FILES = {
    # Without this, sudo waits for a name server each time.
    "etc/hosts": "127.0.0.1 localhost server\n",
    "etc/fstab": "/dev/vda1 / ext4 defaults 0 0\n",
    # The quotes must reach the measured kernel as they reach the default one.
    "etc/default/grub": (
        "GRUB_DEFAULT=0\nGRUB_TIMEOUT=0\nGRUB_TERMINAL=serial\n"
        "GRUB_CMDLINE_LINUX='console=ttyS0 quiet cryptomgr.notests \"bpf.note=a; b\"'\n"
    ),
    "etc/initramfs-tools/conf.d/small": "MODULES=list\nRESUME=none\n",
    "etc/initramfs-tools/modules": "virtio_pci\nvirtio_blk\next4\n",
    "etc/systemd/network/all.network": "[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n",
    "etc/sudoers.d/tester": "tester ALL=(ALL) NOPASSWD: ALL\n",
    "first-boot": (
        "#!/bin/sh -e\nexport PATH=/usr/sbin:/usr/bin\n"
        "echo 'deb [trusted=yes] file:/srv/debs ./' > /etc/apt/sources.list\n"
        "grub-install /dev/vda\nupdate-grub\n"
        "mount -o remount,ro /\necho first boot done\n"
    ),
}


def download_kernel(series, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (deb,) = debian.download(debian.find(Version.parse(series), debian.IMAGE), folder)
    return deb


def package_of(deb):
    return run("dpkg-deb", "--field", deb, "Package").stdout.strip()


def release_of(deb):
    return debian.IMAGE.fullmatch(package_of(deb))[1]


def _overlay(entry):
    """The settings, the keys, and an apt repository with a kernel newer than the default."""
    overlay = entry / "overlay"
    for name, text in FILES.items():
        (overlay / name).parent.mkdir(parents=True, exist_ok=True)
        (overlay / name).write_text(text)
    (overlay / "first-boot").chmod(0o755)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", entry / "key")
    deb = download_kernel("v6.12", overlay / "srv/debs")
    (entry / "offered").write_text(f"{package_of(deb)} {release_of(deb)}")
    (deb.parent / "Packages").write_text(
        run("dpkg-deb", "--field", deb).stdout
        + f"Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {cache.file_digest(deb)}\n"
    )


def _file_system(entry):
    hooks = (
        'echo server > "$1/etc/hostname"',
        'chroot "$1" useradd -m tester',
        'chroot "$1" install -d -o tester /home/tester/.ssh',
        "upload key.pub /home/tester/.ssh/authorized_keys",
        'chroot "$1" systemctl enable systemd-networkd',
        'chroot "$1" systemctl mask systemd-networkd-wait-online getty.target timers.target',
        "download /etc/ssh/ssh_host_ed25519_key.pub host_key.pub",
        "download /vmlinuz vmlinuz",
        "download /initrd.img initrd",
    )
    run(
        *("mmdebstrap", "--variant=apt", f"--include={PACKAGES}", "--setup-hook=sync-in overlay /"),
        *(f"--customize-hook={hook}" for hook in hooks),
        *(SUITE, "root.ext2", f"deb {debian.mirror()} {SUITE} main"),
        cwd=entry,
    )
    run("/sbin/resize2fs", "-f", entry / "root.ext2", f"{SECTORS}s")


def _qemu(disk, console):
    kvm = ("-accel", "kvm", "-cpu", "host")
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-m", "1024"),
        *(("-accel", "tcg", "-cpu", cpus.GENERIC_MODEL) if qemu.kvm_problem() else kvm),
        *("-drive", f"file={disk},format=raw,if=virtio", "-serial", f"file:{console}"),
    ]


def _make_disk(entry):
    _overlay(entry)
    _file_system(entry)
    partition = struct.pack("<B3xB3xII", 0x80, 0x83, FIRST_SECTOR, SECTORS)
    (entry / "disk").write_bytes(bytes(446) + partition.ljust(64, b"\0") + b"\x55\xaa")
    run("dd", "if=root.ext2", "of=disk", "bs=1M", "seek=1", "conv=sparse,notrunc", cwd=entry)
    run("truncate", "-s", (FIRST_SECTOR + SECTORS) * SECTOR, entry / "disk")
    # GRUB is installed from inside, which needs no loop device. The script's end is a panic.
    run(
        *_qemu("disk", "console"),
        *("-no-reboot", "-kernel", "vmlinuz", "-initrd", "initrd", "-append"),
        "root=/dev/vda1 rw console=ttyS0 quiet panic=-1 init=/first-boot",
        cwd=entry,
    )
    console = (entry / "console").read_text(errors="replace")
    assert "first boot done" in console, console
    shutil.rmtree(entry / "overlay")
    (entry / "root.ext2").unlink()


def image():
    """A folder with the disk and its keys. It is cached until this file changes."""
    recipe = cache.digest(inspect.getsource(sys.modules[__name__]))
    return cache.entry("builds", f"fleet-{recipe}", _make_disk)


@dataclass(frozen=True)
class Server:
    port: int
    ssh_options: tuple[str, ...]

    @property
    def variables(self):
        return {
            "ansible_host": "127.0.0.1",
            "ansible_port": self.port,
            "ansible_user": "tester",
            "ansible_ssh_common_args": " ".join(self.ssh_options),
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_timeout": 60,
        }

    def ssh(self, command, **options):
        login = ("-p", self.port, "-oConnectTimeout=20", "tester@127.0.0.1")
        return run("ssh", *self.ssh_options, *login, command, **options)

    def wait(self):
        deadline = time.monotonic() + BOOT_TIMEOUT
        while (attempt := self.ssh("test ! -e /run/nologin", status=None)).returncode:
            assert time.monotonic() < deadline, attempt.stderr
            time.sleep(2)


@contextmanager
def server(entry, folder):
    """The guest can reach nothing, and its changes to the disk last until QEMU ends."""
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known_hosts").write_text(
        f"[127.0.0.1]:{port} {(entry / 'host_key.pub').read_text()}"
    )
    options = (
        *("-F/dev/null", "-oBatchMode=yes", "-oIdentitiesOnly=yes", f"-i{entry / 'key'}"),
        f"-oUserKnownHostsFile={folder / 'known_hosts'}",
    )
    network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"
    with tools.spawn([*_qemu(entry / "disk", folder / "console"), "-snapshot", "-nic", network]):
        yield Server(port, options)
