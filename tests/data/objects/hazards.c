// SPDX-License-Identifier: GPL-2.0
/* Shapes for the host's guard. -D picks one. SOME CRASH KERNELS: run them only in a guest. */
#include "object.h"

int second(void *ctx);

SEC("tc") int last(void *ctx)
{
	return 0;
}

CALLS(calls, 2, second, last);

static __noinline __attribute__((unused)) int call(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &calls, 1);
	return (int)skb->mark;
}

static __attribute__((unused)) long idle(__u32 index, void *ctx)
{
	return 0;
}

static __attribute__((unused)) long callback(__u32 index, void **ctx)
{
#if defined(IN_CALLBACK)
	bpf_tail_call(*ctx, &calls, 1);
#elif defined(BELOW_CALLBACK)
	return call(*ctx) & 1;
#else
	bpf_loop(2, idle, 0, 0);
#endif
	return 0;
}

static __attribute__((unused)) long looping(__u32 turn, void *unused)
{
	volatile int turns = 0;

	while (turns < 3)
		turns++;
	return 0;
}

SEC("tc") int second(void *ctx)
{
#if defined(IN_CALLBACK) || defined(BELOW_CALLBACK) || defined(NESTED)
	return (int)bpf_loop(2, callback, &ctx, 0);
#elif defined(LOOPING)
	return (int)bpf_loop(2, looping, 0, 0);
#elif defined(BRANCHING)
	return call(ctx) + call(ctx);
#elif defined(IN_A_LOOP)
	volatile int turns = 0;

	while (turns < 3 && !call(ctx))
		turns++;
	return 0;
#elif defined(UNLISTED)
	return !bpf_get_current_task();
#else /* all of this is known to be safe */
	bpf_printk("a line for the trace buffer");
	bpf_loop(2, idle, 0, 0);
	return call(ctx) + 1;
#endif
}

SEC("tc") int first(void *ctx)
{
	bpf_tail_call(ctx, &calls, 0);
	return 2;
}
