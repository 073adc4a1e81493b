// SPDX-License-Identifier: GPL-2.0
/*
 * Opens and reads perf counters.
 *
 * A test run is this thread's own system call, so a counter on the thread sees
 * it. bpftool prog profile needs fentry for that, and then counts its own probes.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/perf_event.h>

#include "counter.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"
/* 55bcf6ef314a ("perf: Extend PERF_TYPE_HARDWARE and PERF_TYPE_HW_CACHE"), in 5.13 */
#define PMU_TYPE_SHIFT 32

const struct counter_event counter_events[NR_COUNTER_EVENTS] = {
	{ "cycles", "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	/* Not "insns", which is the unit of the emulator's counts. */
	{ "instructions", "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "branch-misses", "misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ "task-clock", "ns", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
};

static unsigned int bit_of(const char *name, size_t len)
{
	unsigned int i;

	for (i = 0; i < NR_COUNTER_EVENTS; i++)
		if (!strncmp(name, counter_events[i].name, len) && !counter_events[i].name[len])
			return 1U << i;
	return 0;
}

unsigned int counter__parse_list(const char *list)
{
	unsigned int events = 0, bit;
	size_t len;

	do {
		len = strcspn(list, ",");
		bit = bit_of(list, len);
		events |= bit;
		list += len;
	} while (bit && *list++);
	return bit ? events : 0;
}

static bool read_line(const char *folder, const char *name, char *line, int size)
{
	char path[PATH_MAX];
	FILE *file;
	bool found;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (!file)
		return false;
	found = fgets(line, size, file);
	fclose(file);
	return found;
}

/* The list is one such as "0-3,8". */
static bool lists_cpu(char *list, int cpu)
{
	long first, last;

	while (*list >= '0' && *list <= '9') {
		first = strtol(list, &list, 10);
		last = *list == '-' ? strtol(list + 1, &list, 10) : first;
		if (first <= cpu && cpu <= last)
			return true;
		if (*list == ',')
			list++;
	}
	return false;
}

__u32 counter__hybrid_pmu(const char *devices, int cpu)
{
	static const char *const pmus[] = { "cpu_core", "cpu_atom", "cpu_lowpower" };
	char folder[PATH_MAX / 2], line[1024];
	size_t i;

	for (i = 0; i < sizeof(pmus) / sizeof(*pmus); i++) {
		snprintf(folder, sizeof(folder), "%s/%s", devices, pmus[i]);
		if (read_line(folder, "cpus", line, sizeof(line)) && lists_cpu(line, cpu) &&
		    read_line(folder, "type", line, sizeof(line)))
			return strtoul(line, NULL, 10);
	}
	return 0;
}

/* Without a type, a hardware event goes to the P-cores' PMU, and never runs on an E-core. */
__u64 counter__config_on(__u32 type, __u64 config, int cpu)
{
	if (type != PERF_TYPE_HARDWARE)
		return config;
	return config | (__u64)counter__hybrid_pmu(PMU_DEVICES, cpu) << PMU_TYPE_SHIFT;
}

const char *counter__why_denied(void)
{
	static char text[128];
	char line[16];
	long level = 0;

	if (read_line("/proc/sys/kernel", "perf_event_paranoid", line, sizeof(line)))
		level = strtol(line, NULL, 10);
	if (level < 2)
		return "a security module or a seccomp filter denies perf_event_open()";
	/* Debian and Ubuntu add the levels above 2, where CAP_PERFMON may not be enough. */
	snprintf(text, sizeof(text),
		 "kernel.perf_event_paranoid is %ld: set it to 1, or run with %s", level,
		 level > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
	return text;
}

int counter__open(const struct counter_event *event)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = event->type,
		.config = counter__config_on(event->type, event->config, sched_getcpu()),
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	int fd;

	fd = (int)syscall(__NR_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int counter__read(int fd, struct counter_reading *reading)
{
	errno = EIO; /* what a short read means */
	return read(fd, reading, sizeof(*reading)) == sizeof(*reading) ? 0 : -errno;
}

int counter__since(int fd, const struct counter_reading *start, double *count)
{
	struct counter_reading now;
	int err = counter__read(fd, &now);

	if (err)
		return err;
	*count = (double)(now.value - start->value);
	return now.enabled - start->enabled == now.running - start->running ? 0 : -EAGAIN;
}
