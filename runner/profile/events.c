// SPDX-License-Identifier: GPL-2.0
/*
 * Opens a perf event on every CPU, and reads its records. libbpf's perf_buffer does
 * that only for an event that a BPF map holds.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <test_progs.h>

#include "events.h"
#include "helpers/counter.h"
#include "memory.h"

int events__open(struct events *events, struct perf_event_attr attr)
{
	int cpu, nr_cpus = libbpf_num_possible_cpus(), error = -ENODEV;
	__u64 config = attr.config;

	*events = (struct events){};
	if (nr_cpus < 0)
		return nr_cpus;
	events->fds = zeroed(nr_cpus, sizeof(*events->fds));
	attr.size = sizeof(attr);
	attr.disabled = true;
	for (cpu = 0; cpu < nr_cpus && error == -ENODEV; cpu++) {
		attr.config = counter__config_on(attr.type, config, cpu);
		events->fds[cpu] = (int)syscall(__NR_perf_event_open, &attr, -1, cpu, -1,
						PERF_FLAG_FD_CLOEXEC);
		events->nr_cpus++;
		if (events->fds[cpu] >= 0)
			events->nr_open++;
		else
			error = -errno; /* ENODEV for a CPU that is offline */
	}
	if (events->nr_open && error == -ENODEV)
		return 0;
	events__close(events);
	return error;
}

int events__ioctl(const struct events *events, unsigned long request, unsigned long argument)
{
	int cpu;

	for_each_open_cpu(cpu, events)
		if (ioctl(events->fds[cpu], request, argument))
			return -errno;
	return 0;
}

void events__map(struct events *events, size_t size)
{
	int cpu;

	events->ring_size = size;
	events->rings = zeroed(events->nr_cpus, sizeof(void *));
	for_each_open_cpu(cpu, events) {
		events->rings[cpu] = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE,
					  MAP_SHARED, events->fds[cpu], 0);
		if (events->rings[cpu] == MAP_FAILED)
			err(EXIT_SETUP,
			    "a buffer of %zu KiB on each CPU needs CAP_IPC_LOCK, or a larger "
			    "kernel.perf_event_mlock_kb",
			    size >> 10);
	}
}

static void drain_ring(const struct events *events, int cpu, record_handler handle, void *ctx)
{
	struct perf_event_mmap_page *page = events->rings[cpu];
	__u64 head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
	const char *data = (char *)page + getpagesize();
	static __u64 whole[(UINT16_MAX + 1) / 8];
	const struct perf_event_header *record;
	size_t at, first;

	for (; tail < head; tail += record->size) {
		at = tail % events->ring_size;
		record = (const void *)(data + at);
		first = events->ring_size - at;
		if (record->size > first) { /* it wraps around */
			memcpy(whole, record, first);
			memcpy((char *)whole + first, data, record->size - first);
			record = (const void *)whole;
		}
		handle(ctx, cpu, record);
	}
	__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
}

void events__drain(const struct events *events, record_handler handle, void *ctx)
{
	int cpu;

	for_each_open_cpu(cpu, events)
		drain_ring(events, cpu, handle, ctx);
}

void events__close(struct events *events)
{
	int cpu;

	for_each_open_cpu(cpu, events) {
		if (events->rings)
			munmap(events->rings[cpu], getpagesize() + events->ring_size);
		close(events->fds[cpu]);
	}
	free(events->fds);
	free(events->rings);
	*events = (struct events){};
}
