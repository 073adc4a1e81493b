#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Installs what is missing: packages through apt, and Python's libraries into .venv.
set -eu
cd "$(dirname "$0")/.."

suite='gcc libc6-dev make pkgconf clang bpftool libbpf-dev libelf-dev zlib1g-dev libpcap-dev iperf3'
tools='python3 python3-venv libseccomp-dev qemu-system-x86 busybox-static cpio util-linux
       debian-archive-keyring ca-certificates xz-utils zstd'
kernel_builds='bc bison flex libssl-dev git pahole patch perl rsync'
checks='clang-format clang-tidy shellcheck chromium iproute2 procps openssh-client time'

missing() {
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] ||
			printf '%s ' "$package"
	done
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
	echo "Installing $*"
	as_root apt-get update -qq || true # one dead source need not matter
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" > /dev/null
}

# shellcheck disable=SC2046,SC2086 # the lists are split on purpose
if ! command -v apt-get > /dev/null; then
	echo "There is no apt here. Install your system's forms of:" $suite $tools $kernel_builds >&2
else
	set -- $(missing $suite $tools $kernel_builds $checks)
	if [ $# != 0 ] && ! install_packages "$@"; then
		echo "Could not install: $*" >&2
		[ -z "$(missing $suite $tools)" ] || exit 1
		echo "Only kernel builds and the tests need those." >&2
	fi
fi

echo "Setting up .venv"
scripts/venv.sh .venv tests/requirements.txt
