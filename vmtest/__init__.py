# SPDX-License-Identifier: GPL-2.0
"""Finds, builds and boots kernels, and runs the suite in them."""

from tailcost.moved import keep_names

keep_names(
    __name__,
    {
        name: f"{folder}.{name}"
        for folder, names in {
            "kernels": "build cache debian kconfig kernel mirror patches resolve sites source "
            "version",
            "guests": "boot guest initramfs matrix qemu",
        }.items()
        for name in names.split()
    },
)
