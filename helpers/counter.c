// SPDX-License-Identifier: GPL-2.0
/*
 * A test run is this thread's own system call, so a counter on the thread sees
 * it. bpftool prog profile needs fentry for that, and then counts its own probes.
 */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/perf_event.h>

#include "counter.h"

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

int counter__open(const struct counter_event *event)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = event->type,
		.config = event->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	int fd = (int)syscall(__NR_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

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
