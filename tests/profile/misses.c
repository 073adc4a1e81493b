// SPDX-License-Identifier: GPL-2.0
/*
 * A chain that misses for each cause, at a known rate. Of every 100 runs, 5 call an empty
 * slot, 3 use a key past the end, and 2 loop until the limit. -DNONE makes none miss.
 * -DALWAYS makes all miss, -DLOOPS makes all loop, and -DMANY adds ten sites that never run.
 * With -DSHARED, other code also jumps to the instruction after each site.
 */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char _license[] SEC("license") = "GPL";

enum {
	FINE = 1,
	TO_EMPTY,
	LOOP,
	EMPTY = 6,
	PAST_THE_END = 1000
};

int fine(void *ctx), to_empty(void *ctx), loop(void *ctx);

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 8);
	__uint(key_size, 4);
	__array(values, int(void *));
} jumps SEC(".maps") = { .values = { [FINE] = fine, [TO_EMPTY] = to_empty, [LOOP] = loop } };

volatile unsigned int runs, always = 1;

#ifdef SHARED
#define MAYBE if (always)
#else
#define MAYBE
#endif

SEC("xdp")
int first(void *ctx)
{
	unsigned int turn = runs++ % 100, key = FINE;

#if defined(ALWAYS)
	key = TO_EMPTY;
#elif defined(LOOPS)
	key = LOOP;
#elif !defined(NONE)
	key = turn < 5 ? TO_EMPTY : turn < 8 ? PAST_THE_END : turn < 10 ? LOOP : FINE;
#endif
	asm volatile("" : "+r"(key) : "r"(turn));
	MAYBE bpf_tail_call(ctx, &jumps, key);
	return XDP_DROP;
}

SEC("xdp")
int fine(void *ctx)
{
#ifdef MANY
#pragma unroll
	for (int i = 0; i < 10; i++)
		if (always > 1 + i) {
			bpf_tail_call_static(ctx, &jumps, TO_EMPTY);
			runs++;
		}
#endif
	return XDP_PASS;
}

SEC("xdp")
int to_empty(void *ctx)
{
	MAYBE bpf_tail_call_static(ctx, &jumps, EMPTY);
	return XDP_DROP;
}

SEC("xdp")
int loop(void *ctx)
{
	long x = runs;

	asm volatile(".rept 300; %0 *= %0; .endr" : "+r"(x));
	MAYBE bpf_tail_call_static(ctx, &jumps, LOOP);
	return XDP_DROP;
}
