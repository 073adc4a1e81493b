// SPDX-License-Identifier: GPL-2.0
/*
 * A dispatcher in the manner of libxdp's: it calls global functions that
 * freplace programs take the place of. Its settings are read-only data, so the
 * verifier removes the calls that are not in use.
 */
#include "tailcall_common.h"
#include "tailcall_dispatch.h"

const volatile __u32 first_stage;
const volatile __u32 go_on[NR_STAGES]; /* a bit for each verdict after which the next stage runs */

/* Volatile, or clang would use the value in the caller and make no call. */
#define STUB(n)                                     \
	__noinline int stub_##n(struct xdp_md *ctx) \
	{                                           \
		volatile int verdict = XDP_ABORTED; \
                                                    \
		return ctx ? verdict : XDP_ABORTED; \
	}
FOR_EACH_STAGE(STUB)

#define CALL(n)                                  \
	if ((n) >= first_stage) {                \
		verdict = stub_##n(ctx);         \
		if (!(go_on[n] & 1U << verdict)) \
			return verdict;          \
	}

SEC("xdp")
int dispatcher(struct xdp_md *ctx)
{
	int verdict;

	FOR_EACH_STAGE(CALL)
	return XDP_PASS;
}
