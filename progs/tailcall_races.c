// SPDX-License-Identifier: GPL-2.0
#include "tailcall_common.h"

#define MOST_TURNS (1 << 23) /* bpf_loop()'s limit */
#define PATIENCE_NS 400000000

PROG_ARRAY(slots, 1);

volatile int running, emptied, outlasted;

static long wait_for_emptying(__u32 turn, __u64 *deadline)
{
	return emptied || bpf_ktime_get_ns() > *deadline;
}

/* Stays in one run for as long as it can, and notes whether the slot was emptied meanwhile. */
SEC("tc")
int linger(struct __sk_buff *skb)
{
	__u64 deadline = bpf_ktime_get_ns() + PATIENCE_NS;

	running = 1;
	bpf_loop(MOST_TURNS, wait_for_emptying, &deadline, 0);
	outlasted = emptied;
	bpf_tail_call_static(skb, &slots, 0);
	return 0;
}

SEC("tc")
int target(struct __sk_buff *skb)
{
	return 1;
}
