// SPDX-License-Identifier: GPL-2.0
/* The router as five programs that tail calls join. */
#include "stages.h"

enum {
	FILTER,
	LOOK_UP,
	REWRITE,
	FORWARD,
	NR_SLOTS
};

int filter(struct xdp_md *ctx), look_up(struct xdp_md *ctx);
int rewrite(struct xdp_md *ctx), forward(struct xdp_md *ctx);

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, NR_SLOTS);
	__uint(key_size, sizeof(__u32));
	__array(values, int(struct xdp_md *));
} stages SEC(".maps") = {
	.values = { [FILTER] = filter,
		    [LOOK_UP] = look_up,
		    [REWRITE] = rewrite,
		    [FORWARD] = forward },
};

#define STAGE(name, next)                                  \
	SEC("xdp")                                         \
	int name(struct xdp_md *ctx)                       \
	{                                                  \
		struct headers *h = headers_of(ctx);       \
		int verdict = h ? do_##name(h) : XDP_PASS; \
                                                           \
		if (verdict != NEXT_STAGE)                 \
			return verdict;                    \
		bpf_tail_call(ctx, &stages, next);         \
		return XDP_ABORTED;                        \
	}

STAGE(parse, FILTER)
STAGE(filter, LOOK_UP)
STAGE(look_up, REWRITE)
STAGE(rewrite, FORWARD)

SEC("xdp")
int forward(struct xdp_md *ctx)
{
	return do_forward(NULL);
}
