// SPDX-License-Identifier: GPL-2.0
/* What this machine is, and whether its clock can be believed. */
#include <errno.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "arch/cpu.h"
#include "boot_options.h"
#include "clock.h"
#include "machine.h"

#define FACT_LEN 4096

static const char *const clock_names[] = {
	[CLOCK_KIND_REAL] = "real",
	[CLOCK_KIND_ICOUNT] = "icount",
	[CLOCK_KIND_EMULATED] = "emulated",
};

/* The first line that starts with field, less that and its colon. "" if there is none. */
static const char *read_fact(const char *path, const char *field, char buf[FACT_LEN])
{
	FILE *file = fopen(path, "re");
	char *value = NULL;

	while (file && !value && fgets(buf, FACT_LEN, file))
		if (!strncmp(buf, field, strlen(field)))
			value = buf + strlen(field);
	if (file)
		fclose(file);
	if (!value)
		return "";
	value[strcspn(value, "\n")] = '\0';
	return value + strspn(value, " \t:");
}

const char *machine__cpu(void)
{
	static char buf[FACT_LEN];

	return arch__cpu_name() ?: read_fact("/proc/cpuinfo", "model name", buf);
}

static const char *cpu_family(char buf[FACT_LEN])
{
	return read_fact("/proc/cpuinfo", "cpu family", buf);
}

static const char *cpu_model(char buf[FACT_LEN])
{
	return read_fact("/proc/cpuinfo", "model\t", buf);
}

const char *machine__cpu_in_full(void)
{
	char family[FACT_LEN], model[FACT_LEN];
	static char name[256];
	int len;

	len = snprintf(name, sizeof(name), "%.150s%s", machine__cpu(),
		       arch__hypervisor() ? " (virtual)" : "");
	if (*cpu_family(family))
		snprintf(name + len, sizeof(name) - len, ", family %.10s, model %.10s",
			 cpu_family(family), cpu_model(model));
	return name;
}

bool machine__is_disposable(void)
{
	char buf[FACT_LEN];

	return strstr(read_fact("/proc/cmdline", "", buf), "tailcost.disposable");
}

/* Time a loop of known length. An interrupt adds its own instructions, so try a few times. */
static bool clock_counts_instructions(void)
{
	unsigned long long start, took, expected;
	int attempt;

	for (attempt = 0; attempt < 8; attempt++) {
		start = clock__now();
		expected = arch__run_counted_loop();
		took = clock__now() - start;
		if (took >= expected && took <= expected + expected / 200)
			return true;
	}
	return false;
}

bool machine__clock_is_unverified(void)
{
	return !arch__detects_emulation() && strcmp(getenv("TAILCOST_CLOCK") ?: "", "real") != 0;
}

enum clock_kind machine__clock(void)
{
	static enum clock_kind kind = CLOCK_KIND_REAL;
	static bool probed;

	if (probed)
		return kind;
	probed = true;
	if (machine__clock_is_unverified())
		kind = CLOCK_KIND_EMULATED;
	else if (arch__is_emulated())
		kind = clock_counts_instructions() ? CLOCK_KIND_ICOUNT : CLOCK_KIND_EMULATED;
	return kind;
}

/* CAP_SYS_ADMIN includes it, and stands in for it before 5.8. */
bool machine__has_perfmon(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(__NR_capget, &header, sets);
	return sets[CAP_TO_INDEX(CAP_PERFMON)].effective & CAP_TO_MASK(CAP_PERFMON) ||
	       sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

/*
 * Run a trivial program, and see whether the kernel counted the run. That tells whether run-time
 * stats are on. Their sysctl does not: it stays 0 while a descriptor keeps them on.
 */
int machine__probe_bpf(void)
{
	const struct bpf_insn insns[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	char packet[64] = {};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof(packet));
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);
	int fd, err;

	fd = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, NULL, "GPL", insns, 2, NULL);
	if (fd < 0)
		return fd;
	err = bpf_prog_test_run_opts(fd, &run) ?: bpf_obj_get_info_by_fd(fd, &info, &len);
	close(fd);
	return err ?: info.run_cnt > 0;
}

/* An object that holds the first line of each matching file, under the file's name. */
static void describe_files(struct json *json, const char *key, const char *pattern)
{
	char buf[FACT_LEN];
	const char *path;
	glob_t found = {};
	size_t i;

	json__open(json, key, '{');
	glob(pattern, GLOB_BRACE, NULL, &found);
	for (i = 0; i < found.gl_pathc; i++) {
		path = found.gl_pathv[i];
		json__string(json, strrchr(path, '/') + 1, read_fact(path, "", buf));
	}
	globfree(&found);
	json__close(json, '}');
}

static void describe_boot_options(struct json *json)
{
	char buf[FACT_LEN], options[FACT_LEN], others[8] = "";
	unsigned int sum;

	snprintf(options, sizeof(options), "%s", read_fact("/proc/cmdline", "", buf));
	sum = boot_options__filter(options);
	if (sum)
		snprintf(others, sizeof(others), "%04x", sum & 0xffff);
	json__string(json, "cmdline", options);
	json__string(json, "other_options", others);
}

static bool loads_nothing;

void machine__load_nothing(void)
{
	loads_nothing = true;
}

static bool keeps_bpf_stats(void)
{
	char buf[FACT_LEN];

	if (loads_nothing)
		return !strcmp(read_fact("/proc/sys/kernel/bpf_stats_enabled", "", buf), "1");
	return machine__probe_bpf() > 0;
}

void machine__describe(struct json *json)
{
	char buf[FACT_LEN];
	struct utsname uts;

	uname(&uts);
	json__string(json, "kernel", uts.release);
	json__string(json, "build", uts.version);
	json__string(json, "arch", uts.machine);
	describe_boot_options(json);
	json__string(json, "cpu", machine__cpu());
	json__string(json, "cpu_family", cpu_family(buf));
	json__string(json, "cpu_model", cpu_model(buf));
	json__string(json, "hypervisor", arch__hypervisor());
	json__string(json, "clock",
		     machine__clock_is_unverified() ? "unverified" : clock_names[machine__clock()]);
	json__bool(json, "bpf_stats", keeps_bpf_stats());
	json__bool(json, "perfmon", loads_nothing || machine__has_perfmon());
	describe_files(json, "mitigations", "/sys/devices/system/cpu/vulnerabilities/*");
	describe_files(json, "sysctls",
		       "/proc/sys/{net/core/bpf_jit_*,kernel/{kptr_restrict,bpf_*}}");
}
