# SPDX-License-Identifier: GPL-2.0
"""A machine with KVM, for one without: an emulated AMD guest that sees this machine's files.

Its times mean nothing. It is there to take the path that a user with KVM takes.
"""

import re
import shlex
import shutil
import subprocess

from support import ROOT, run
from vmtest import tools
from vmtest.kernels import cache, debian
from vmtest.kernels.version import Version

# The cloud flavour has no 9p.
GENERIC = re.compile(r"linux-image-(\d+\.\d+\.\d+-\d+-amd64)-unsigned")
MODULES = "kvm-amd 9p 9pnet_virtio virtio_pci"
# QEMU 7.2 can miss an interrupt that comes as a nested guest exits. It stays pending until the
# next one, and after a one-shot timer there is none, so the machine would sleep for ever.
PERIODIC_TICK = "nohz=off highres=off"
SHARE = "-t 9p -o trans=virtio,version=9p2000.L,msize=512000"

INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
depmod && modprobe -a {MODULES}
mount {SHARE},ro,cache=loose root /host
mount -t devtmpfs dev /host/dev
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t tmpfs tmp /host/run
. /job
poweroff -f
"""


def _fill(entry):
    """Keep the image, and the modules with all that they depend on."""
    (deb,) = debian.download(debian.find(Version.parse("v6.1"), GENERIC), entry)
    unpacked = entry / "unpacked"
    run("dpkg-deb", "--extract", deb, unpacked)
    shutil.move(next(unpacked.glob("boot/vmlinuz-*")), entry / "vmlinuz")
    files = {path.stem.replace("-", "_"): path for path in unpacked.rglob("*.ko")}
    wanted = MODULES.split()
    for name in wanted:
        path = files[name.replace("-", "_")]
        copy = entry / "root" / path.relative_to(unpacked)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        depends = re.search(rb"\0depends=([^\0]*)", path.read_bytes())[1].decode()
        wanted += [each for each in depends.split(",") if each and each not in wanted]
    shutil.rmtree(unpacked)
    deb.unlink()


def run_with_kvm(command, folder, timeout=3600):
    """Run a command in the guest. It can write to the folder and to the cache.

    9p does not carry the cache's locks, so nothing else may fill the cache meanwhile.
    """
    entry = cache.entry("kernels", f"kvm-host-{cache.digest(MODULES)}", _fill)
    root = shutil.copytree(entry / "root", folder / "root", dirs_exist_ok=True)
    for name in ("bin", "dev", "host", "proc"):
        (root / name).mkdir(exist_ok=True)
    shutil.copy(tools.require("busybox"), root / "bin")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    shares = {"root": "/", "cache": cache.root(), "out": folder}
    settings = ["PATH=/usr/local/bin:/usr/bin:/usr/sbin", "TMPDIR=/run"]
    settings.append(f"TAILCOST_CACHE={cache.root()}")
    inside = shlex.join(["chroot", "/host", "/usr/bin/env", "-C", str(ROOT), *settings])
    out = shlex.quote(f"/host{folder}")
    (root / "job").write_text(
        f"mount {SHARE} cache {shlex.quote(f'/host{cache.root()}')}\nmount {SHARE} out {out}\n"
        f"{inside} {shlex.join(map(str, command))} < /dev/null > {out}/stdout 2> {out}/stderr\n"
        f"echo $? > {out}/status\n"
    )
    run("sh", "-c", "find . | cpio --quiet -o -H newc > ../initramfs", cwd=root)

    qemu = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "3G"]
    qemu += ["-accel", "tcg", "-cpu", "EPYC,+svm,+npt", "-serial", f"file:{folder}/console"]
    for tag, path in shares.items():
        access = ",readonly=on" if tag == "root" else ""
        options = f"security_model=none,multidevs=remap{access}"
        qemu += ["-virtfs", f"local,path={path},mount_tag={tag},{options}"]
    arguments = f"console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests {PERIODIC_TICK}"
    qemu += ["-kernel", entry / "vmlinuz", "-initrd", folder / "initramfs", "-append", arguments]
    run(*qemu, timeout=timeout)
    assert (folder / "status").exists(), (folder / "console").read_text(errors="replace")
    stdout, stderr, status = ((folder / n).read_text() for n in ("stdout", "stderr", "status"))
    return subprocess.CompletedProcess(command, int(status), stdout, stderr)
