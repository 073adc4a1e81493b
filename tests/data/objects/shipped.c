// SPDX-License-Identifier: GPL-2.0
/* Objects as loaders other than libbpf take them. -D picks one. */
#include "object.h"

#ifndef PINNING
#define PINNING 16
#endif

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 16); /* shares its type with the value of pinning */
	__uint(key_size, 4);
	__uint(value_size, 4);
	__uint(pinning, PINNING);
} calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
	__uint(pinning, PINNING);
} verdicts SEC(".maps");

/* Leave a number in a map, and try a slot. */
static __always_inline __attribute__((unused)) int pass_on(void *ctx, __u32 key)
{
	__u32 zero = 0, *verdict = bpf_map_lookup_elem(&verdicts, &zero);

	if (verdict)
		*verdict = XDP_TX;
	bpf_tail_call(ctx, &calls, key);
	return XDP_DROP;
}

#if defined(TAGS)
#define TAIL(key) __attribute__((used, btf_decl_tag("tail:calls/" #key))) SEC("xdp/tail")

TAIL(15) static int policy(void *ctx)
{
	return pass_on(ctx, 3);
}

TAIL(0x3) int deliver(void *ctx)
{
	return XDP_PASS;
}

/* No packet gets here, and the verifier would refuse it. */
TAIL(4) int broken(struct xdp_md *ctx)
{
	return *(__u8 *)(long)ctx->data;
}

SEC("xdp/entry") int receive(void *ctx)
{
	return pass_on(ctx, 15);
}
#elif defined(SECTIONS)
SEC("tail-2") int deliver(void *ctx)
{
	return XDP_PASS;
}

SEC("from_wire") int receive(void *ctx)
{
	return pass_on(ctx, 2);
}
#elif defined(STATIC_VALUES)
SEC("stage") static int unused(void *ctx)
{
	return XDP_DROP;
}

SEC("stage") static int deliver(void *ctx)
{
	return XDP_PASS;
}

CALLS(own, 2, unused, deliver);

SEC("xdp") int receive(void *ctx)
{
	bpf_tail_call(ctx, &own, 1);
	return XDP_DROP;
}
#elif defined(ROOT)
SEC("xdp") int receive(void *ctx)
{
	return pass_on(ctx, 1);
}
#else
SEC("xdp") int balance(void *ctx)
{
	__u32 zero = 0, *verdict = bpf_map_lookup_elem(&verdicts, &zero);

	return verdict ? (int)*verdict : XDP_DROP;
}
#endif
