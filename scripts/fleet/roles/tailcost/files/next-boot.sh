#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# next-boot.sh set RELEASE ARGUMENTS | clear
# Makes GRUB boot a kernel once. grub.cfg and /etc/default/grub are never written: the
# entry goes in custom.cfg, which grub.cfg reads. ARGUMENTS start with tailcost.boot=.
set -e
grub=/boot/grub
custom=$grub/custom.cfg
begin='### BEGIN tailcost ###'
end='### END tailcost ###'
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"

die() {
	echo "$*" >&2
	exit 1
}

next_entry() {
	[ ! -e $grub/grubenv ] || grub-editenv $grub/grubenv list | sed -n 's/^next_entry=//p'
}

clear_entry() {
	[ "$(next_entry)" != tailcost ] || grub-editenv $grub/grubenv unset next_entry
	grep -qsxF "$begin" $custom || return 0
	sed -i --follow-symlinks "/^$begin\$/,/^$end\$/d" $custom
	[ -s $custom ] || rm $custom
	echo cleared
}

# GRUB forgets next_entry by writing to grubenv. Where it cannot, the entry would stay for good.
require_one_shot() {
	if ! grep -qs next_entry $grub/grub.cfg || ! grep -q custom.cfg $grub/grub.cfg; then
		die "$grub/grub.cfg is missing, or does not read next_entry and custom.cfg." \
			"Only Debian's kind of GRUB is supported; name no kernel to measure the running one."
	fi
	[ -e $grub/grubenv ] || grub-editenv $grub/grubenv create
	layers=$(grub-probe --target=abstraction $grub/grubenv | xargs)
	fs=$(grub-probe --target=fs $grub/grubenv)
	case $layers:$fs in
	:ext2 | :fat | :xfs) ;;
	*) die "GRUB cannot write to $grub (${layers:+$layers, }$fs), so it cannot boot an entry only once." ;;
	esac
	[ ! "$(next_entry)" ] ||
		die "the next boot is already set to '$(next_entry)'." \
			"Boot it, or run: grub-editenv - unset next_entry"
}

# Print the running kernel's arguments, which are known to find the root file system, and ours.
# Ours go before any that are meant for init.
arguments() {
	running=$(cat /proc/cmdline)
	kernel=${running%% -- *}
	# xargs undoes the quoting that GRUB did for the kernel.
	printf '%s\n' "${kernel%% tailcost.boot=*} $1${running#"$kernel"}" | xargs printf '%s\n' |
		sed -e '/^BOOT_IMAGE=/d' -e "s/'/'\\\\''/g" -e "s/.*/'&'/" | paste -sd ' '
}

# The entry exists only in the boot that asks for it, so no other entry's number moves.
# If it does not load, as under Secure Boot, GRUB would wait for a key; reboot instead.
# Without --unrestricted, a GRUB that has superusers would wait for a password.
entry() {
	cat << END
$begin
if [ "\$default" = tailcost ]; then
menuentry 'tailcost' --unrestricted --id tailcost {
$(prepare_grub_to_access_device "$(grub-probe --target=device "$1")")
if linux '$(grub-mkrelpath "$1")' $(arguments "$3"); then
	if $([ -e "$2" ] && echo "initrd '$(grub-mkrelpath "$2")'" || echo true); then boot; fi
fi
reboot
}
fi
$end
END
}

set_entry() {
	image=/boot/vmlinuz-$1 initrd=/boot/initrd.img-$1
	if [ ! -e "$image" ]; then
		[ -e "/boot/tailcost/$1/id" ] || die "$image is missing: name the kernel's packages."
		image=/boot/tailcost/$1/vmlinuz initrd=/boot/tailcost/$1/initrd.img
	fi
	require_one_shot
	# shellcheck source=/dev/null
	. /usr/share/grub/grub-mkconfig_lib
	text=$(entry "$image" "$initrd" "$2")
	printf '%s\n' "$text" | grub-script-check
	[ ! "$(tail -c 1 $custom 2> /dev/null)" ] || echo >> $custom
	printf '%s\n' "$text" >> $custom
	grub-reboot tailcost
}

clear_entry
[ "$1" = clear ] || set_entry "$2" "$3"
sync
