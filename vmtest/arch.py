# SPDX-License-Identifier: GPL-2.0
"""--arch: all that differs between the architectures of guests, in one row for each."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Arch:
    name: str  # for --arch, and for Kbuild's ARCH
    uname: str  # as uname -m and results files have it
    debian: str  # in the names of Debian's and Ubuntu's packages

    # Building a kernel.
    folder: str  # in a kernel tree
    image: str  # make's target, which ends up in the folder's boot/
    toolchain: str = ""  # the prefix of the cross compiler. Without one, the host's tools serve.
    compiler_flags: str = ""
    make_variables: tuple[str, ...] = ()

    # Booting it.
    console: str = "ttyS0,115200"
    kernel_arguments: tuple[str, ...] = ()
    icount_arguments: tuple[str, ...] = ()  # more of them, when the clock counts instructions
    lean_arguments: tuple[str, ...] = ()  # and for a job that needs no device
    board: tuple[str, ...] = ()  # QEMU's options for the machine and its serial ports
    cpu: str = ""  # QEMU's -cpu, where --cpu offers no choice

    @property
    def qemu(self) -> str:
        return f"qemu-system-{self.uname}"

    @property
    def jit(self) -> str:
        return f"{self.folder}/net/bpf_jit_comp.c"

    def tool(self, name: str) -> str:
        """The name of gcc, objcopy or the like for this architecture."""
        return f"{self.toolchain}{name}"


X86_64 = Arch(
    name="x86_64",
    uname="x86_64",
    debian="amd64",
    folder="arch/x86",
    image="bzImage",
    compiler_flags=" -fcf-protection=none",
    kernel_arguments=("reboot=t",),
    icount_arguments=(
        # The TSC ticks once an instruction. Saying so leaves no calibration error.
        "tsc_early_khz=1000000",
        "tsc=reliable",
        "noapictimer",  # calibrating it is a busy wait, which takes 13 s in a kernel built here
    ),
    lean_arguments=("pci=off",),
    board=tuple(
        word
        for port in ("console", "stdout", "stderr", "returned")
        for word in ("-serial", f"chardev:{port}")
    ),
)

ARM64 = Arch(
    name="arm64",
    uname="aarch64",
    debian="arm64",
    folder="arch/arm64",
    image="Image",
    toolchain="aarch64-linux-gnu-",
    make_variables=(
        "CROSS_COMPILE=aarch64-linux-gnu-",
        # Kconfig keeps BTI from a kernel that GCC builds, because of GCC's bug 106671: a function
        # may lack its landing pad if it is called from over 128 MiB away. Ours is far smaller.
        "CONFIG_ARM64_BTI_KERNEL=$(and $(CONFIG_ARM64_BTI),$(CONFIG_ARM64_PTR_AUTH_KERNEL))",
        "KCPPFLAGS=$(if $(CONFIG_ARM64_BTI_KERNEL),-DCONFIG_ARM64_BTI_KERNEL=1)",
    ),
    console="ttyAMA0",
    # The JIT loads an address with fewer instructions if 16 of its bits are all 0 or all 1.
    # Without random seeds, the addresses and so the counts are the same in every boot.
    kernel_arguments=("nokaslr",),
    board=(
        *("-machine", "virt,dtb-randomness=off,its=off,acpi=off", "-serial", "chardev:console"),
        # virt has one serial port. This card has ttyS0 to ttyS3, and needs no module.
        *("-chardev", "null,id=spare", "-device"),
        "pci-serial-4x,chardev1=spare,chardev2=stdout,chardev3=stderr,chardev4=returned",
    ),
    # max has pointer authentication and BTI, and QEMU's own cipher for the former is the fast one.
    # 5.10 hangs on LPA2, and vectors slow a boot. The counter ticks once a counted instruction.
    cpu="max,pauth-impdef=on,lpa2=off,sve=off,sme=off,cntfrq=1000000000",
)

ALL = {arch.name: arch for arch in (X86_64, ARM64)}


def named(name: str) -> Arch | None:
    """By any of its usual names, such as amd64, x86-64 or aarch64."""
    name = name.strip().lower().replace("-", "_")
    names = {arch: (arch.name, arch.uname, arch.debian, arch.folder[5:]) for arch in ALL.values()}
    return next((arch for arch in names if name in names[arch]), None)


def of_this_machine() -> Arch:
    return named(platform.machine()) or X86_64
