// SPDX-License-Identifier: GPL-2.0
/* Chains of programs that hold nothing but a tail call. */
#include "tailcall_hop.h"

#define BARE_TC(name, call, n)      \
	TC_PROG(name)               \
	{                           \
		call(skb, (n) + 1); \
		return n;           \
	}

#define BARE_XDP(name, call, n)      \
	SEC("?xdp")                  \
	int name(struct xdp_md *ctx) \
	{                            \
		call(ctx, (n) + 1);  \
		return n;            \
	}

#define XDP_CHAIN(stem, call) REPEAT_33(HOP_AT, stem, BARE_XDP, call) LAST_HOP(stem, "?xdp")

HOP_SHAPE(tc, BARE_TC)
XDP_CHAIN(xdp_static, CALL_static)
XDP_CHAIN(xdp_dynamic, CALL_dynamic_xdp)
