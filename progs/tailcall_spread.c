// SPDX-License-Identifier: GPL-2.0
/*
 * A stopwatch for single runs of tailcall_cost.c's chains, whose slots these
 * programs share. One reads the clock and calls into the chain; another, in the
 * last slot, reads it again. All bookkeeping comes after the second reading.
 */
#include "tailcall_common.h"
#include "tailcall_spread.h"

#define LAST_SLOT 33

PROG_ARRAY(slots, LAST_SLOT + 1);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct spread_log);
} times SEC(".maps");

static __always_inline struct spread_log *find_log(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&times, &zero);
}

static __always_inline void start_watch(struct __sk_buff *skb)
{
	skb->cb[0] = bpf_ktime_get_ns();
}

static __always_inline int stop_watch(struct __sk_buff *skb)
{
	__u32 now = bpf_ktime_get_ns();
	struct spread_log *log = find_log();
	__u64 at;

	if (!log)
		return 0;
	at = log->runs++ % SPREAD_RUNS;
	/* The verifier learns no bound from a remainder, and clang would drop the check. */
	asm volatile("" : "+r"(at));
	if (at < SPREAD_RUNS)
		log->ns[at] = now - skb->cb[0];
	return LAST_SLOT;
}

/* skb->mark is 0 in a test run, which the verifier cannot know. */
#define START(key, zero, length)                                               \
	SEC("?tc")                                                             \
	int start_##key##_##length(struct __sk_buff *skb)                      \
	{                                                                      \
		start_watch(skb);                                              \
		bpf_tail_call(skb, &slots, (zero) + LAST_SLOT + 1 - (length)); \
		return 0;                                                      \
	}
#define STARTS(length) START(static, 0, length) START(dynamic, skb->mark, length)

STARTS(1)
STARTS(4)
STARTS(16)
STARTS(33)

SEC("tc")
int stop(struct __sk_buff *skb)
{
	return stop_watch(skb);
}

SEC("tc")
int clock_alone(struct __sk_buff *skb)
{
	start_watch(skb);
	return stop_watch(skb);
}

/* A program that is slow in one run of 50, to check that the statistics show a tail. */
SEC("tc")
int seldom_slow(struct __sk_buff *skb)
{
	struct spread_log *log = find_log();
	int i;

	if (!log)
		return 0;
	if (log->runs % SPREAD_SLOW_EVERY) {
		start_watch(skb);
		return stop_watch(skb);
	}
	start_watch(skb);
#pragma unroll
	for (i = 0; i < SPREAD_SLOW_READS; i++)
		bpf_ktime_get_ns();
	return stop_watch(skb);
}
