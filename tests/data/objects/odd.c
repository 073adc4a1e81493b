// SPDX-License-Identifier: GPL-2.0
/* Objects that tailcall_object must refuse, or needs options for. -D picks one. */
#include "object.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 4);
	__uint(key_size, 4);
	__uint(value_size, 4);
} jumps SEC(".maps");

#if defined(UNSAFE)
const volatile int secret;

SEC("xdp") int reads_past_the_end(struct xdp_md *ctx)
{
	return secret + *(__u8 *)(long)ctx->data;
}
#elif defined(KPROBE)
SEC("kprobe/do_exit") int probe(void *ctx)
{
	bpf_tail_call(ctx, &jumps, 0);
	return 0;
}
#elif defined(MIXED)
SEC("tc") int filter(void *ctx)
{
	return 0;
}

CALLS(own, 1, filter);

SEC("xdp") int receive(void *ctx)
{
	bpf_tail_call(ctx, &own, 0);
	return XDP_PASS;
}
#else
SEC("xdp") int first(struct xdp_md *ctx)
{
	bpf_tail_call(ctx, &jumps, ctx->rx_queue_index + 2);
	return XDP_PASS;
}

SEC("xdp") int second(struct xdp_md *ctx)
{
	bpf_tail_call(ctx, &jumps, 1);
	return XDP_DROP;
}

/* In the manner of iproute2, whose sections give no type. */
SEC("1/1") int third(struct xdp_md *ctx)
{
	return XDP_TX;
}
#endif
