/* SPDX-License-Identifier: GPL-2.0 */
/* A small XDP router: parse, filter, look up, rewrite, forward. chain.c and merged.c join these. */
#ifndef __PIPELINE_STAGES_H
#define __PIPELINE_STAGES_H

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define NEXT_STAGE (-1) /* no verdict yet */
#define NR_HOPS 256

char _license[] SEC("license") = "GPL";

/* What a stage leaves for the next. A tail call keeps no stack, so it lives in a map. */
struct state {
	__u32 next_hop;
	__u64 forwarded;
};

#define ARRAY(name, entries, value_type)          \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, entries);     \
		__type(key, __u32);               \
		__type(value, value_type);        \
	} name SEC(".maps")

ARRAY(states, 1, struct state); /* a real router has one for each CPU */
ARRAY(routes, NR_HOPS, __u32);	/* by the destination's first byte */
ARRAY(neighbours, NR_HOPS, __u8[ETH_ALEN]);

const volatile __u16 blocked_port = 19;

struct headers {
	struct ethhdr eth;
	struct iphdr ip;
	struct udphdr ports; /* TCP's are in the same place */
} __attribute__((packed));

/* Each program must prove anew that the headers are there. */
static __always_inline struct headers *headers_of(struct xdp_md *ctx)
{
	struct headers *h = (void *)(long)ctx->data;

	return (void *)(h + 1) <= (void *)(long)ctx->data_end ? h : NULL;
}

static __always_inline struct state *state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&states, &zero);
}

static __always_inline int do_parse(struct headers *h)
{
	if (h->eth.h_proto != bpf_htons(ETH_P_IP) || h->ip.ihl != 5 || h->ip.ttl <= 1)
		return XDP_PASS;
	return NEXT_STAGE;
}

static __always_inline int do_filter(struct headers *h)
{
	if (h->ip.protocol != IPPROTO_UDP && h->ip.protocol != IPPROTO_TCP)
		return XDP_PASS;
	return h->ports.source == bpf_htons(blocked_port) ? XDP_DROP : NEXT_STAGE;
}

static __always_inline int do_look_up(struct headers *h)
{
	__u32 prefix = bpf_ntohl(h->ip.daddr) >> 24, *hop = bpf_map_lookup_elem(&routes, &prefix);
	struct state *s = state();

	if (!hop || !s)
		return XDP_ABORTED;
	s->next_hop = *hop;
	return NEXT_STAGE;
}

static __always_inline int do_rewrite(struct headers *h)
{
	struct state *s = state();
	__u8 *mac = s ? bpf_map_lookup_elem(&neighbours, &s->next_hop) : NULL;
	__u32 check = h->ip.check + bpf_htons(0x0100);

	if (!mac)
		return XDP_DROP;
	__builtin_memcpy(h->eth.h_source, h->eth.h_dest, ETH_ALEN);
	__builtin_memcpy(h->eth.h_dest, mac, ETH_ALEN);
	h->ip.ttl--;
	h->ip.check = check + (check >= 0xffff);
	return NEXT_STAGE;
}

static __always_inline int do_forward(struct headers *h)
{
	struct state *s = state();

	if (s)
		s->forwarded++;
	return XDP_TX;
}

#endif /* __PIPELINE_STAGES_H */
