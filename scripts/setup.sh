#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Installs what is missing: packages through apt, and Python's libraries into .venv.
#
# setup.sh [suite | guests | check | slow]
#   suite    only what builds test_progs
#   guests   also what boots a ready-made kernel and reads its results
#            with no argument, also what the experiments, the report, kernel builds and checks need
#   check    also QEMU and the compiler for arm64 guests, which make check boots
#   slow     also what make check-slow needs
set -eu
cd "$(dirname "$0")/.."

suite='gcc libc6-dev make pkgconf clang bpftool libbpf-dev libelf-dev zlib1g-dev'
guests='python3 python3-venv libseccomp-dev qemu-system-x86 busybox-static cpio util-linux
        debian-archive-keyring ca-certificates lz4 xz-utils zstd'
experiments='libpcap-dev iperf3'
report='graphviz'
kernel_builds='bc bison flex libssl-dev git openssl pahole patch perl rsync'
checks='clang-format clang-tidy gcc-bpf shellcheck chromium iproute2 procps openssh-client time'
arm64='qemu-system-arm gcc-aarch64-linux-gnu'
slow_checks='mmdebstrap genext2fs llvm-dev'

case ${1-} in
suite) needed=$suite optional='' requirements='' ;;
guests) needed="$suite $guests" optional='' requirements=scripts/requirements.txt ;;
'' | check | slow)
	needed="$suite $guests $experiments $report"
	optional="$kernel_builds $checks${1:+ $arm64}"
	[ "${1-}" != slow ] || optional="$optional $slow_checks"
	requirements=tests/requirements.txt
	;;
*)
	echo "usage: setup.sh [suite | guests | check | slow]" >&2
	exit 2
	;;
esac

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

oldest_and_newest_clang() {
	apt-cache pkgnames clang- | grep -xE 'clang-[0-9]+' | sort -V | sed -n '1p; $p'
}

# shellcheck disable=SC2046,SC2086 # the lists are split on purpose
if ! command -v apt-get > /dev/null; then
	echo "There is no apt here. Install your system's forms of:" $needed $optional >&2
else
	packages=$(missing $needed $optional)
	if [ "$packages" ] && ! install_packages $packages; then
		echo "Could not install: $packages" >&2
		[ -z "$(missing $needed)" ] || exit 1
		echo "Only kernel builds and the tests need those." >&2
	fi
	# Look for the clang packages after the others: by now apt has fetched its index.
	if [ "${1-}" = slow ]; then
		packages=$(missing $(oldest_and_newest_clang))
		[ -z "$packages" ] || install_packages $packages
	fi
fi

if [ "$requirements" ]; then
	echo "Setting up .venv"
	scripts/venv.sh .venv "$requirements"
fi
