// SPDX-License-Identifier: GPL-2.0
#include "tailcall_common.h"

/* Counted and not timed, so that a busy host does not cut the wait short. */
#define TURNS (1 << 21)

PROG_ARRAY(slots, 1);

volatile int running, emptying, emptied, overlapped, outlasted;

static long wait_for_start(__u32 turn, void *unused)
{
	bpf_ktime_get_ns(); /* only to take time */
	return !!emptying;
}

static long wait_for_end(__u32 turn, void *unused)
{
	bpf_ktime_get_ns();
	return !!emptied;
}

/* Stays in one run for as long as it can, and notes whether the slot was emptied meanwhile. */
SEC("tc")
int linger(struct __sk_buff *skb)
{
	running = 1;
	bpf_loop(TURNS, wait_for_start, (void *)0, 0);
	overlapped = emptying;
	bpf_loop(TURNS, wait_for_end, (void *)0, 0);
	outlasted = emptied;
	bpf_tail_call_static(skb, &slots, 0);
	return 0;
}

SEC("tc")
int target(struct __sk_buff *skb)
{
	return 1;
}
