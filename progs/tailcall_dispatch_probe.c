// SPDX-License-Identifier: GPL-2.0
/* The least use of freplace, to tell a kernel without it from a fault in the test. */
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
