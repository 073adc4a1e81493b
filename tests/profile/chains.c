// SPDX-License-Identifier: GPL-2.0
/*
 * A chain with known work in each stage, for the profiler's tests.
 *
 * "first" starts a chain of four stages whose work is 1:4:2:1, times -DWORK. The third can also
 * call a helper. -DSECTION gives the programs' type, and -DMERGED makes them one.
 */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char _license[] SEC("license") = "GPL";

#ifndef SECTION
#define SECTION "xdp"
#endif
#ifndef WORK
#define WORK 100
#endif
#ifndef HELPER_CALLS
#define HELPER_CALLS 0
#endif

int second(void *ctx), third(void *ctx), last(void *ctx), spare(void *ctx);

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 8);
	__uint(key_size, 4);
	__array(values, int(void *));
} stages SEC(".maps") = { .values = { [1] = second, [2] = third, [3] = last } };

volatile long zero, sink;

/* Multiplications, each of which waits for the one before. */
#define work(units)                                                                      \
	({                                                                               \
		long x = sink;                                                           \
		asm volatile(".rept %1; %0 *= %0; .endr" : "+r"(x) : "i"((units)*WORK)); \
		sink = x;                                                                \
	})

#ifdef DYNAMIC
#define next(ctx, key) bpf_tail_call(ctx, &stages, zero + (key))
#else
#define next(ctx, key) bpf_tail_call_static(ctx, &stages, key)
#endif

#ifdef MERGED
#undef next
#define next(ctx, key) (key == 1 ? work(4), work(2), work(1) : 0)
#endif

SEC(SECTION)
int first(void *ctx)
{
	work(1);
	next(ctx, 1);
	return 1;
}

SEC(SECTION)
int second(void *ctx)
{
	work(4); /* the hottest line */
	next(ctx, 2);
	return 1;
}

SEC(SECTION)
int third(void *ctx)
{
	work(2);
#pragma unroll
	for (int i = 0; i < HELPER_CALLS; i++)
		bpf_ktime_get_ns();
	next(ctx, 3);
	return 1;
}

SEC(SECTION)
int last(void *ctx)
{
	work(1);
	return 1;
}

/* drive --swap puts this in the place of "last". */
SEC("?" SECTION)
int spare(void *ctx)
{
	work(8);
	return 1;
}
