// SPDX-License-Identifier: GPL-2.0
/* Benchmark 1 of Joly and Serman (2020): the same rulesets, chained and merged. */
#include "tailcall_ruleset.h"

PROG_ARRAY(slots_20x1, 20);
PROG_ARRAY(slots_2x300, 2);

/* A ruleset that ends a chain, or stands alone. */
#define LAST(name, first, count)                                               \
	SEC("?xdp")                                                            \
	int name(struct xdp_md *ctx)                                           \
	{                                                                      \
		return ruleset_drops(ctx, first, count) ? XDP_DROP : XDP_PASS; \
	}

/* A call that falls through aborts, so XDP_PASS proves that the whole chain ran. */
#define HOP(shape, size, n)                                  \
	SEC("?xdp")                                          \
	int chain_##shape##_##n(struct xdp_md *ctx)          \
	{                                                    \
		if (ruleset_drops(ctx, (n) * (size), size))  \
			return XDP_DROP;                     \
		bpf_tail_call(ctx, &slots_##shape, (n) + 1); \
		return XDP_ABORTED;                          \
	}

#define MERGED(shape)                                                     \
	SEC("?xdp")                                                       \
	int merged_##shape(struct xdp_md *ctx)                            \
	{                                                                 \
		return merged_##shape##_drops(ctx) ? XDP_DROP : XDP_PASS; \
	}

LAST(rule_source, RULE_SOURCE, 1)
LAST(rule_udp, RULE_UDP, 1)
LAST(rule_tcp, RULE_TCP, 1)

#define HOP_20X1(n) HOP(20x1, 1, n)
REPEAT_19(HOP_20X1)
LAST(chain_20x1_19, 19, 1)
MERGED(20x1)

LAST(merged_1x300, 0, 300)

HOP(2x300, 300, 0)
LAST(chain_2x300_1, 300, 300)
MERGED(2x300)
