/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_DISPATCH_H
#define __TAILCALL_DISPATCH_H

/* A sequence of n programs is the last n of these stages. */
#define NR_STAGES 10
#define FIRST_VERDICT 54 /* the packet's payload holds one byte for each stage */
#define NR_VERDICTS (XDP_REDIRECT + 1)

/* A key of the chain map. The value is the next stage, or 0 for none. */
#define CHAIN_KEY(stage, verdict) ((stage)*NR_VERDICTS + (verdict))

#ifdef __bpf__
/* clang-format off */
#define FOR_EACH_STAGE(f) REPEAT_9(f) f(9)
/* clang-format on */

/*
 * A stage returns what its byte of the packet says. A constant would be folded
 * away when stages are merged, and nothing could prove that a stage had run.
 */
static __always_inline int stage(struct xdp_md *ctx, const int n)
{
	__u8 *verdict;

	asm volatile("" ::: "memory");
	verdict = (__u8 *)(long)ctx->data + FIRST_VERDICT + n;
	return verdict + 1 > (__u8 *)(long)ctx->data_end ? XDP_ABORTED : *verdict;
}
#endif

#endif /* __TAILCALL_DISPATCH_H */
