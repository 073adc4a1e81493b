// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the boot options that go into a results file. People mail those files, and the rest
 * of a command line names disks, hosts and addresses, and at times holds a password.
 * The names are from Documentation/admin-guide/kernel-parameters.txt.
 */
#include <ctype.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "boot_options.h"

/* Patterns for an option's name, written with underscores, and separated by spaces. */
static const char kept_names[] =
	/* Mitigations, which decide the jump and the return that the JIT emits. */
	"mitigations spectre_* nospectre_* spec_* nospec_* ssbd retbleed noibrs noibpb "
	"indirect_target_selection pti nopti kpti l1tf l1d_flush mds tsx tsx_async_abort tsa "
	"mmio_stale_data srbds gather_data_sampling reg_file_data_sampling vmscape "
	/* The features of the CPU that the kernel uses. */
	"ibt cfi fred clearcpuid setcpuid nosmap nosmep nopcid noinvpcid no5lvl noreplace_smp "
	"dis_ucode_ldr mem_encrypt arm64.no* "
	/* What else runs on a core, and how fast the core runs. */
	"nosmt nosmp maxcpus nr_cpus isolcpus irqaffinity threadirqs preempt nohz nohz_full "
	"skew_tick rcu_nocbs rcu_nocb_poll rcupdate.rcu_* nmi_watchdog nowatchdog idle "
	"cpuidle.* intel_idle.* processor.max_cstate cpufreq.* intel_pstate amd_pstate "
	/* The clock. */
	"clocksource tsc notsc "
	/* Where code and data lie, and the checks on them. */
	"nokaslr nohugevmalloc randomize_kstack_offset hardened_usercopy init_on_alloc "
	"init_on_free sl[au]b_debug debug_pagealloc kasan kasan.* kfence.* "
	/* BPF itself. */
	"lockdown bpf_* bpf.* sysctl.net.core.bpf_* sysctl.kernel.bpf_* "
	"sysctl.kernel.kptr_restrict";

/* To the kernel a dash in a name is an underscore, and a slash in a sysctl's name is a dot. */
static bool is_kept(const char *option)
{
	char name[64] = "", pattern[64], *c;
	const char *rest;
	int used;

	sscanf(option + (*option == '"'), "%63[^=\" \t]", name);
	for (c = name; (c = strpbrk(c, "-/")); c++)
		*c = *c == '-' ? '_' : '.';
	for (rest = kept_names; sscanf(rest, "%63s%n", pattern, &used) == 1; rest += used)
		if (!fnmatch(pattern, name, 0))
			return true;
	return false;
}

/* As in next_arg() in lib/cmdline.c, a space between double quotes ends no option. */
static size_t length_of(const char *option)
{
	bool quoted = false;
	size_t len;

	for (len = 0; option[len] && (quoted || !isspace((unsigned char)option[len])); len++)
		quoted ^= option[len] == '"';
	return len;
}

/* An option that only says which boot this is must not set two runs apart. */
static unsigned int add_to_checksum(unsigned int sum, const char *option, size_t len)
{
	const unsigned int prime = 65521;

	if (!fnmatch("BOOT_IMAGE=*", option, 0) || !fnmatch("tailcost.*", option, 0))
		return sum;
	while (len--)
		sum = (sum * 251 + (unsigned char)*option++) % prime + 1;
	return sum;
}

unsigned int boot_options__filter(char *cmdline)
{
	char *option, *end = cmdline;
	unsigned int sum = 0;
	size_t len;

	for (option = cmdline; *option; option += len ?: 1) {
		len = length_of(option);
		if (len == 2 && !strncmp(option, "--", len))
			break; /* the rest is for init */
		if (!len || !is_kept(option)) {
			sum = add_to_checksum(sum, option, len);
			continue;
		}
		if (end != cmdline)
			*end++ = ' ';
		memmove(end, option, len);
		end += len;
	}
	*end = '\0';
	return sum;
}
