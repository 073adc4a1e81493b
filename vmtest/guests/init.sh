#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# The guest's first process. The kernel has its console to itself. The command's stdout
# goes to ttyS1, its stderr to ttyS2, and all that the host gets back to ttyS3.

/bin/busybox --install -s /bin
export PATH=/bin:/tailcost HOME=/tailcost TAILCOST_RESULTS=/tailcost/results.jsonl
export TAILCOST_JOURNAL=/dev/ttyS3 TAILCOST_KEEP_DATA=replay
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t bpf bpf /sys/fs/bpf 2> /dev/null
for module in /modules/*.ko; do
	[ -e "$module" ] && insmod "$module"
done
ip link set lo up 2> /dev/null

# Keep the ports open: the last close would undo stty.
exec 4<> /dev/ttyS1 5<> /dev/ttyS2 6<> /dev/ttyS3
stty raw -echo 115200 <&5
stty raw -echo 115200 <&6

# Sets $wanted_jump, $reports_code, $interactive, $suite and the command as "$@".
wanted_jump='' reports_code='' interactive='' suite=''
# shellcheck source=/dev/null
. /job
[ "$interactive" ] || stty raw -echo 115200 <&4

cd /tailcost || exit
given=$(ls -A)
only_suite=$([ -z "$interactive" ] && [ "/tailcost/${1#./}" = "$suite" ] && echo yes)
# Reading /proc/kallsyms is slow, so the runs below share one reading. Any other command gets
# no such copy, since it may first change what the kernel reveals.
[ -z "$only_suite" ] || export TAILCOST_THUNKS=/thunks
jump=${wanted_jump:+$("$suite" --print-jump 2> /out/jump-remark)}
echo "$jump" > /out/jump
[ -z "$reports_code" ] || "$suite" --print-jump --print-return > /out/code 2> /dev/null

status=0
if [ "$jump" = "$wanted_jump" ]; then
	printf 'begin the command' | gzip -1 >&6
	stty raw <&6
	[ $# = 0 ] || (exec "$@") < /stdin >&4 2>&5 4>&- 5>&- 6>&-
	status=$?
	if [ "$interactive" ]; then
		setsid -c sh <&4 >&4 2>&4
		status=$?
	fi
fi

echo $status > /out/status
dmesg > /out/dmesg
# The journal has carried these results, and a serial port is too slow to send them twice.
[ "$only_suite" ] && [ $status = 0 ] && rm results.jsonl 2> /dev/null && touch /out/in-journal
echo "$given" | while read -r name; do rm -rf "./$name"; done
cd / && tar -c out tailcost | gzip -1 >&6

# Setting a port's mode waits until it has sent everything.
for port in 4 5 6; do
	stty raw <&$port
done
reboot -f
