// SPDX-License-Identifier: GPL-2.0
/*
 * Chains of 34 programs that hold nothing but a tail call. Each returns its
 * position, so the return value says how far a run got.
 */
#include "tailcall_common.h"

PROG_ARRAY(slots, 34);

/*
 * Not bpf_tail_call_static(): its clobbers make clang use r6 and r7, which every
 * hop would then push and pop. With one site, clang has no sites to merge.
 */
#define STATIC_CALL(ctx, slot, zero) bpf_tail_call(ctx, &slots, slot)

/* The field is 0 in a test run, which the verifier cannot know. */
#define DYNAMIC_CALL(ctx, slot, zero) bpf_tail_call(ctx, &slots, (ctx)->zero + (slot))

#define HOP(name, section, type, call, zero, n) \
	SEC(section)                            \
	int name##_##n(struct type *ctx)        \
	{                                       \
		call(ctx, (n) + 1, zero);       \
		return n;                       \
	}

#define TC_STATIC(n) HOP(tc_static, "?tc", __sk_buff, STATIC_CALL, mark, n)
#define TC_DYNAMIC(n) HOP(tc_dynamic, "?tc", __sk_buff, DYNAMIC_CALL, mark, n)
#define XDP_STATIC(n) HOP(xdp_static, "?xdp", xdp_md, STATIC_CALL, rx_queue_index, n)
#define XDP_DYNAMIC(n) HOP(xdp_dynamic, "?xdp", xdp_md, DYNAMIC_CALL, rx_queue_index, n)

/*
 * The last program tries no call. A try would fail at an empty slot in a short
 * chain and at the limit in the longest, and so not cancel between the two.
 */
#define CHAIN(hop, name, section) \
	REPEAT_33(hop)            \
	SEC(section)              \
	int name##_33(void *ctx)  \
	{                         \
		return 33;        \
	}

CHAIN(TC_STATIC, tc_static, "?tc")
CHAIN(TC_DYNAMIC, tc_dynamic, "?tc")
CHAIN(XDP_STATIC, xdp_static, "?xdp")
CHAIN(XDP_DYNAMIC, xdp_dynamic, "?xdp")
