// SPDX-License-Identifier: GPL-2.0
/* The stages, as replacements for the functions of tailcall_dispatch_stubs.c. */
#include "tailcall_common.h"
#include "tailcall_dispatch.h"

#define EXTENSION(n)                          \
	SEC("?freplace")                      \
	int extension_##n(struct xdp_md *ctx) \
	{                                     \
		return stage(ctx, n);         \
	}
FOR_EACH_STAGE(EXTENSION)
