// SPDX-License-Identifier: GPL-2.0
/*
 * Times veth_poll(), which runs the XDP program. Every veth on the machine goes
 * through it, so a poll counts only if our pipeline saw a packet during it.
 */
#include "tailcall_common.h"
#include "tailcall_traffic.h"

MAP(polls, PERCPU_ARRAY, 1, __u32, struct poll_counts);

static __always_inline int enter(void)
{
	struct pipeline_counts *c = element(&counts, 0);
	struct poll_counts *p = element(&polls, 0);

	if (c && p) {
		p->entered = c->entered;
		p->start = bpf_ktime_get_ns();
	}
	return 0;
}

static __always_inline __u64 floor_log2(__u64 value)
{
	__u64 log = 0;
	int shift;

#pragma unroll
	for (shift = 32; shift; shift /= 2)
		if (value >> (log + shift))
			log += shift;
	return log;
}

static __always_inline int leave(void)
{
	__u64 now = bpf_ktime_get_ns(), ns, bin;
	struct pipeline_counts *c = element(&counts, 0);
	struct poll_counts *p = element(&polls, 0);

	/* The kernel may miss a probe, so an exit can come without its entry. */
	if (!c || !p || !p->start)
		return 0;
	ns = now - p->start;
	p->start = 0;
	if (c->entered == p->entered)
		return 0;

	p->packets += c->entered - p->entered;
	p->polls[ns >= POLL_SPLIT_NS]++;
	p->ns[ns >= POLL_SPLIT_NS] += ns;
	bin = floor_log2(ns);
	/* Or clang may check one register and index with another. */
	asm volatile("" : "+r"(bin));
	if (bin < POLL_BINS)
		p->bins[bin]++;
	return 0;
}

#define PROBE(name, section, action) \
	SEC(section "/veth_poll")    \
	int name(void *ctx)          \
	{                            \
		return action();     \
	}

PROBE(kprobe_enter, "?kprobe", enter)
PROBE(kprobe_leave, "?kretprobe", leave)
PROBE(fentry_enter, "?fentry", enter)
PROBE(fentry_leave, "?fexit", leave)

/* Empty probes. If these are refused, the kernel cannot probe veth_poll() at all. */
static __always_inline int nothing(void)
{
	return 0;
}

PROBE(kprobe_nothing, "?kprobe", nothing)
PROBE(fentry_nothing, "?fentry", nothing)
