/* SPDX-License-Identifier: GPL-2.0 */
/* Chains of 34 programs. Each returns its position, so the return value says how far a run got. */
#ifndef __TAILCALL_HOP_H
#define __TAILCALL_HOP_H

#include "tailcall_common.h"

PROG_ARRAY(slots, 34);

/*
 * A tail call with a constant key. bpf_tail_call_static() is not used: its clobbers make clang use r6 and r7, which every
 * hop would then push and pop. With one site, clang has no sites to merge.
 */
#define CALL_static(ctx, slot) bpf_tail_call(ctx, &slots, slot)

/* These fields are 0 in a test run, which the verifier cannot know. */
#define CALL_dynamic(skb, slot) bpf_tail_call(skb, &slots, (skb)->mark + (slot))
#define CALL_dynamic_xdp(xdp, slot) bpf_tail_call(xdp, &slots, (xdp)->rx_queue_index + (slot))

/*
 * The last program tries no call. A try would fail at an empty slot in a short
 * chain and at the limit in the longest, and so not cancel between the two.
 */
#define LAST_HOP(stem, section)  \
	SEC(section)             \
	int stem##_33(void *ctx) \
	{                        \
		return 33;       \
	}

/*
 * A shape is a macro hop(name, call, n) that defines the tc program of that name
 * at position n, which makes call(skb, (n) + 1) and otherwise returns n. This
 * gives it a chain with each key, for hops__measure().
 */
#define HOP_SHAPE(shape, hop)                       \
	HOP_CHAIN(shape##_static, hop, CALL_static) \
	HOP_CHAIN(shape##_dynamic, hop, CALL_dynamic)

#define HOP_CHAIN(stem, hop, call) REPEAT_33(HOP_AT, stem, hop, call) LAST_HOP(stem, "?tc")
#define HOP_AT(n, stem, hop, call) hop(stem##_##n, call, n)

#define TC_PROG(name) SEC("?tc") int name(struct __sk_buff *skb)

#endif /* __TAILCALL_HOP_H */
