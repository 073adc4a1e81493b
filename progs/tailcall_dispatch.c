// SPDX-License-Identifier: GPL-2.0
/* Ways to run XDP programs in sequence: the next one runs if the last returned XDP_PASS. */
#include "tailcall_common.h"
#include "tailcall_dispatch.h"

#define LAST_STAGE (NR_STAGES - 1)

PROG_ARRAY(tail_static_slots, NR_STAGES);
PROG_ARRAY(tail_dynamic_slots, NR_STAGES);
PROG_ARRAY(model_hashed_slots, NR_STAGES);
PROG_ARRAY(model_indexed_slots, NR_STAGES);

#define CHAIN_MAP(name, map_type)                             \
	struct {                                              \
		__uint(type, map_type);                       \
		__uint(max_entries, CHAIN_KEY(NR_STAGES, 0)); \
		__type(key, __u32);                           \
		__type(value, __u32);                         \
	} name SEC(".maps")

CHAIN_MAP(model_hashed_next, BPF_MAP_TYPE_HASH);
CHAIN_MAP(model_indexed_next, BPF_MAP_TYPE_ARRAY);

SEC("xdp")
int baseline(struct xdp_md *ctx)
{
	return stage(ctx, LAST_STAGE);
}

/* Every program is named WAY_N, where N is the stage that it begins with. */

#define SUBPROG(n)                                            \
	static __noinline int subprog_##n(struct xdp_md *ctx) \
	{                                                     \
		return stage(ctx, n);                         \
	}
FOR_EACH_STAGE(SUBPROG)

#define STEP(n, call)                                         \
	if ((n) >= first) {                                   \
		int verdict = call;                           \
                                                              \
		if (verdict != XDP_PASS || (n) == LAST_STAGE) \
			return verdict;                       \
	}
#define INLINED(n) STEP(n, stage(ctx, n))
#define CALLED(n) STEP(n, subprog_##n(ctx))

#define ONE_PROGRAM(way, step, n)         \
	SEC("?xdp")                       \
	int way##_##n(struct xdp_md *ctx) \
	{                                 \
		const int first = n;      \
                                          \
		FOR_EACH_STAGE(step)      \
		return XDP_ABORTED;       \
	}
#define SEQUENCES(way, step) \
	ONE_PROGRAM(way, step, 0) ONE_PROGRAM(way, step, 6) ONE_PROGRAM(way, step, 8)

SEQUENCES(merged, INLINED)
SEQUENCES(bpf2bpf, CALLED)

/* A call that falls through aborts. The queue is 0 in a test run, which the verifier cannot know. */
#define TAIL(way, zero, n)                                          \
	SEC("?xdp")                                                 \
	int way##_##n(struct xdp_md *ctx)                           \
	{                                                           \
		int verdict = stage(ctx, n);                        \
                                                                    \
		if (verdict != XDP_PASS || (n) == LAST_STAGE)       \
			return verdict;                             \
		bpf_tail_call(ctx, &way##_slots, (zero) + (n) + 1); \
		return XDP_ABORTED;                                 \
	}
#define TAILS(n) TAIL(tail_static, 0, n) TAIL(tail_dynamic, ctx->rx_queue_index, n)
FOR_EACH_STAGE(TAILS)

/*
 * A model of the chain call map that was proposed in 2019 and never merged. There
 * the kernel did the lookup after each program, the last included, and made an
 * indirect call. Here each program does it, and makes a tail call.
 */
#define MODEL(way, n)                                          \
	SEC("?xdp")                                            \
	int way##_##n(struct xdp_md *ctx)                      \
	{                                                      \
		__u32 verdict = stage(ctx, n), *next;          \
		__u32 key = CHAIN_KEY(n, verdict);             \
                                                               \
		if (verdict >= NR_VERDICTS)                    \
			return XDP_ABORTED;                    \
		next = bpf_map_lookup_elem(&way##_next, &key); \
		if (!next || !*next)                           \
			return verdict;                        \
		bpf_tail_call(ctx, &way##_slots, *next);       \
		return XDP_ABORTED;                            \
	}
#define MODELS(n) MODEL(model_hashed, n) MODEL(model_indexed, n)
FOR_EACH_STAGE(MODELS)
