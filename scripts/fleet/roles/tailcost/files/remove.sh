#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# remove.sh FOLDER
# Removes the kernels that install.sh put in, and the suite's files in FOLDER.
set -eu

if grep -q ' tailcost\.boot=' /proc/cmdline; then
	echo "the host still runs a trial kernel, which needs its modules: reboot it first." >&2
	exit 1
fi

for home in /boot/tailcost/*; do
	[ -d "$home" ] || continue
	release=${home##*/}
	# If the same release has since been installed as a package, these files are dpkg's.
	[ -e "/boot/vmlinuz-$release" ] || rm -rf "/lib/modules/${release:?}" "/boot/config-$release"
done
rm -rf /boot/tailcost

[ -d "$1" ] || exit 0
rm -rf "$1/debs" "$1/measure.sh" "$1/profile" "$1/results" "$1/test_progs-static"
rmdir --ignore-fail-on-non-empty "$1"
