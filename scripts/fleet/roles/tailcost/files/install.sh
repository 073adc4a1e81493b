#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# install.sh RELEASE ID FOLDER [PACKAGE]...
# Installs the kernel in FOLDER's .deb files and in the named packages. ID tells builds apart.
#
# dpkg is not used: the package's hook would run update-grub, which puts the newest
# /boot/vmlinuz-* first and so makes it the default. It never looks in /boot/tailcost.
set -eu
release=$1 id=$2 debs=$3
shift 3
home=/boot/tailcost/$release
modules=/lib/modules/$release
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

die() {
	echo "$*" >&2
	exit 1
}

# Print the packages and their kernel dependencies, which may hold the real image and modules.
with_parts() {
	for package; do
		echo "$package"
		# shellcheck disable=SC2046 # package names have no spaces
		with_parts $(apt-cache depends --important "$package" |
			sed -nE 's/^ *Depends: (linux-(image|binary|modules)-[^ ]+)$/\1/p')
	done
}

# Ubuntu keeps many NIC and disk drivers in a package that the image does not depend on.
extra_modules() {
	apt-cache pkgnames linux-modules-extra- | grep -xF "linux-modules-extra-$release" || true
}

download() {
	log=$(apt-get update -qq 2>&1) || echo "$log" >&2
	# shellcheck disable=SC2046
	apt-get download -qq -o APT::Sandbox::User=root $(with_parts "$@" $(extra_modules) | sort -u) ||
		die "apt cannot fetch $*. Add its suite to the host's sources, or give a .deb file."
}

# The first of these paths that exists.
first() {
	for path; do
		[ ! -e "$path" ] || { echo "$path" && break; }
	done
}

if [ ! -e "/boot/vmlinuz-$release" ] && [ "$(cat "$home/id" 2> /dev/null)" = "$id" ]; then
	exit 0
fi
command -v mkinitramfs > /dev/null || die "mkinitramfs is missing: install initramfs-tools."

mkdir -p "$debs"
cd "$debs"
[ $# = 0 ] || download "$@"
trap 'rm -rf "$debs/root"' EXIT
rm -rf root
for deb in ./*.deb; do
	dpkg-deb --extract "$deb" root
done

# From Debian's 6.19 on, the image and its config lie with the modules.
unpacked=$(first "root/usr$modules" "root$modules")
image=$(first "root/boot/vmlinuz-$release" "root/usr$modules"/vmlinuz*)
config=$(first "root/boot/config-$release" "root/usr$modules/config")
if [ ! "$image" ]; then
	found=$(find root -name 'vmlinuz*' -printf '/%P ')
	die "the packages hold no image of $release, but: ${found:-none at all}"
fi

if [ -e "/boot/vmlinuz-$release" ]; then
	cmp -s "$image" "/boot/vmlinuz-$release" && exit 0
	die "the host has another build of $release. To boot that one, name no packages;" \
		"to boot yours, build it with a LOCALVERSION."
fi
[ -d "$home" ] || [ ! -d "$modules/kernel" ] ||
	die "$modules is there without its kernel. Remove it, or build with a LOCALVERSION."

# This folder tells remove.sh that the modules are ours. The id file is written last, so that an
# installation that was cut off is repeated.
mkdir -p "$home"
rm -rf "$home/id" "$modules"
if [ "$unpacked" ]; then cp -a "$unpacked" "$modules"; else mkdir "$modules"; fi
cp "$image" "$home/vmlinuz"
# mkinitramfs reads there which compression the kernel knows.
[ ! "$config" ] || cp "$config" "/boot/config-$release"
depmod "$release"
mkinitramfs -o "$home/initrd.img" "$release"
sync
echo "$id" > "$home/id"
echo installed
