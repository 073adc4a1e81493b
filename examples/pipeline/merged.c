// SPDX-License-Identifier: GPL-2.0
/* The router as one program. */
#include "stages.h"

SEC("xdp")
int router(struct xdp_md *ctx)
{
	struct headers *h = headers_of(ctx);
	int verdict = h ? do_parse(h) : XDP_PASS;

	if (verdict == NEXT_STAGE)
		verdict = do_filter(h);
	if (verdict == NEXT_STAGE)
		verdict = do_look_up(h);
	if (verdict == NEXT_STAGE)
		verdict = do_rewrite(h);
	return verdict == NEXT_STAGE ? do_forward(h) : verdict;
}
