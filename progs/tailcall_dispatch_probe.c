// SPDX-License-Identifier: GPL-2.0
/* The smallest freplace program. If this is refused, the kernel lacks freplace. */
#include "tailcall_common.h"

__noinline int stub(struct xdp_md *ctx)
{
	volatile int verdict = XDP_ABORTED;

	return ctx ? verdict : XDP_ABORTED;
}

SEC("?xdp")
int target(struct xdp_md *ctx)
{
	return stub(ctx);
}

SEC("?freplace")
int extension(struct xdp_md *ctx)
{
	return XDP_PASS;
}
