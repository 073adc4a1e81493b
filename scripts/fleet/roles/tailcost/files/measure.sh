#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# measure.sh RELEASE MARKER JUMP [ARGUMENT]...
# Runs the suite, if this is the boot that was asked for. MARKER and JUMP may be empty.
# The exit status is test_progs's.
set -eu
release=$1 marker=$2 jump=$3
shift 3

refuse() {
	echo "$*" >&2
	exit 3
}

cd "$(dirname "$0")" || exit 3
rm -f results || exit 3

[ "$(uname -r)" = "$release" ] ||
	refuse "the host runs $(uname -r), not $release." \
		"A kernel that does not load, or panics, falls back to the default: see the console."

if [ "$marker" ]; then
	grep -qwF -- "$marker" /proc/cmdline ||
		refuse "the host booted another entry than the one that was set: see the console."
	# sshd answers while other services are still starting, and they would disturb the timing.
	timeout 300 systemctl is-system-running --wait > /dev/null 2>&1 || true
fi

if [ "$jump" ]; then
	emitted=$(./test_progs-static --print-jump) || exit 3
	[ "$emitted" = "$jump" ] ||
		refuse "the JIT of $release emits the jump '$emitted', not '$jump'." \
			"The kernel's build, the CPU or its command line rules that mode out: $(cat /proc/cmdline)"
fi

exec ./test_progs-static "$@" --results results
