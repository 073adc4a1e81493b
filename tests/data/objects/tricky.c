// SPDX-License-Identifier: GPL-2.0
/* Harmless chains whose path or cost is easy to get wrong. -D picks one. */
#include "object.h"

#ifndef TYPE
#define TYPE "tc"
#endif

int again(void *ctx);

SEC(TYPE) int left(void *ctx)
{
	return 1;
}

SEC(TYPE) int right(void *ctx)
{
	return 2;
}

#ifdef ROUNDS
CALLS(calls, 3, left, right, again);
#else
CALLS(calls, 1000, left, right);
#endif

#if defined(STATE) /* -DSTATE=ARRAY -DSIZE=n: only the first run goes left */
#define EXPANDED_TABLE(name, kind, size) TABLE(name, kind, size)
EXPANDED_TABLE(seen, STATE, SIZE);

static __always_inline __u32 choose(void *ctx)
{
	__u32 key = SIZE - 2;
	__u64 one = 1, *known = bpf_map_lookup_elem(&seen, &key);

	if (known && *known)
		return 1;
	bpf_map_update_elem(&seen, &key, &one, BPF_ANY);
	return 0;
}
#elif defined(RING) /* these two go right if there is no room */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} events SEC(".maps");

static __always_inline __u32 choose(void *ctx)
{
	char event[200] = {};

	return bpf_ringbuf_output(&events, event, sizeof(event), 0) != 0;
}
#elif defined(QUEUE)
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 3);
	__type(value, __u32);
} events SEC(".maps");

static __always_inline __u32 choose(void *ctx)
{
	__u32 event = 0;

	return bpf_map_push_elem(&events, &event, 0) != 0;
}
#elif defined(NEW_KEY) /* -DNEW_KEY=expression: each run adds an entry, and ignores a failure */
TABLE(flows, HASH, 5000);
__u32 runs;

static __always_inline __u32 choose(void *ctx)
{
	__u32 key = NEW_KEY;
	__u64 one = 1;

	bpf_map_update_elem(&flows, &key, &one, BPF_ANY);
	return 0;
}
#elif defined(LOOKUPS)
TABLE(routes, HASH, 8);

static __always_inline __u32 choose(void *ctx)
{
	struct bpf_fib_lookup route = { .family = 2, .ifindex = 1 };
	__u32 key = 7;

	bpf_fib_lookup(ctx, &route, sizeof(route), 0);
	return bpf_map_lookup_elem(&routes, &key) != 0;
}
#elif defined(TURNS)
static long turn(__u32 index, void *ctx)
{
	return 0;
}

static __always_inline __u32 choose(void *ctx)
{
	return bpf_loop(TURNS, turn, 0, 0) != TURNS;
}
#elif defined(MISS)   /* -DMISS=key */
static __always_inline __u32 choose(void *ctx)
{
	bpf_tail_call(ctx, &calls, MISS);
	return 0;
}
#elif defined(ROUNDS) /* -DROUNDS=n: n tail calls, with the same result if one fails */
__u32 made;

SEC(TYPE) int again(void *ctx)
{
	if (made < ROUNDS) {
		made++;
		bpf_tail_call(ctx, &calls, 2);
	}
	return 0;
}

static __always_inline __u32 choose(void *ctx)
{
	made = 1;
	return 2;
}
#else
#define choose(ctx) 0
#endif

SEC(TYPE) int start(void *ctx)
{
	bpf_tail_call(ctx, &calls, choose(ctx));
	return 0;
}

#ifdef OTHER_CHAIN
SEC("raw_tp/sys_enter") int traced(void *ctx)
{
	return 0;
}

CALLS(probes, 1, traced);

SEC("raw_tp/sys_enter") int probe(void *ctx)
{
	bpf_tail_call(ctx, &probes, 0);
	return 0;
}
#endif
