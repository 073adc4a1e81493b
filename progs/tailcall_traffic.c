// SPDX-License-Identifier: GPL-2.0
/*
 * The pipeline of Joly and Serman's benchmark 2: a sampler, the rulesets and a
 * load balancer. Its two forms differ only in the tail calls between rulesets.
 */
#include "tailcall_ruleset.h"
#include "tailcall_traffic.h"

PROG_ARRAY(slots, SLOT_CHAIN + 20);
MAP(samples, ARRAY, NR_SAMPLES, __u32, struct packet_sample);
MAP(services, HASH, 16, struct lb_service, __u32); /* gives the service's first bucket */
MAP(buckets, ARRAY, NR_BUCKETS, __u32, struct lb_backend);

static __always_inline int drop(void)
{
	struct pipeline_counts *c = element(&counts, 0);

	if (c)
		c->dropped++;
	return XDP_DROP;
}

/*
 * A call that falls through is counted, and the packet passes. The slots empty
 * when the test is killed, and connections that could not close then would keep
 * the namespaces alive for minutes.
 */
static __always_inline int call(struct xdp_md *ctx, const __u32 slot)
{
	struct pipeline_counts *c;

	bpf_tail_call(ctx, &slots, slot);
	c = element(&counts, 0);
	if (c)
		c->lost++;
	return XDP_PASS;
}

/* Keep the headers of one packet in SAMPLE_EVERY, in a ring that user space reads. */
static __always_inline int sample(struct xdp_md *ctx, const __u32 next, const bool clocked)
{
	__u64 start = clocked ? bpf_ktime_get_ns() : 0;
	struct pipeline_counts *c = element(&counts, 0);
	struct packet_sample *headers, *kept;

	if (!c)
		return XDP_ABORTED;
	c->start = start;
	headers = (void *)(long)ctx->data;
	if (++c->entered % SAMPLE_EVERY == 0 &&
	    (void *)(headers + 1) <= (void *)(long)ctx->data_end) {
		kept = element(&samples, c->sampled++ % NR_SAMPLES);
		if (kept)
			*kept = *headers;
	}
	return call(ctx, next);
}

#define SAMPLER(name, next, clocked)               \
	SEC("xdp")                                 \
	int name(struct xdp_md *ctx)               \
	{                                          \
		return sample(ctx, next, clocked); \
	}

SAMPLER(enter_chain, SLOT_CHAIN, false)
SAMPLER(enter_merged, SLOT_MERGED, false)
SAMPLER(clock_chain, SLOT_CHAIN, true)
SAMPLER(clock_merged, SLOT_MERGED, true)

#define RULESETS(name, drops, next)                        \
	SEC("?xdp")                                        \
	int name(struct xdp_md *ctx)                       \
	{                                                  \
		return (drops) ? drop() : call(ctx, next); \
	}

#define HOP_20X1(n) RULESETS(chain_20x1_##n, ruleset_drops(ctx, n, 1), SLOT_CHAIN + (n) + 1)
REPEAT_19(HOP_20X1)
RULESETS(chain_20x1_19, ruleset_drops(ctx, 19, 1), SLOT_BALANCER)
RULESETS(merged_20x1_0, merged_20x1_drops(ctx), SLOT_BALANCER)

RULESETS(chain_2x300_0, ruleset_drops(ctx, 0, 300), SLOT_CHAIN + 1)
RULESETS(chain_2x300_1, ruleset_drops(ctx, 300, 300), SLOT_BALANCER)
RULESETS(merged_2x300_0, merged_2x300_drops(ctx), SLOT_BALANCER)

/* Multiplying by 2^32 over the golden ratio mixes every bit into the top ones. */
static __always_inline __u32 hash_flow(__u32 saddr, __u16 sport)
{
	return (bpf_ntohl(saddr) * 0x9e3779b1U + bpf_ntohs(sport)) * 0x9e3779b1U >> 24;
}

/* Send a service's packet to the backend of its flow. NULL for any other packet. */
static __always_inline struct lb_backend *steer(struct xdp_md *ctx)
{
	void *data = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;
	struct iphdr *ip = data + sizeof(struct ethhdr);
	struct lb_backend *backend;
	struct lb_service service;
	struct ethhdr *eth = data;
	struct udphdr *ports;
	__u32 *first;

	if ((void *)(ip + 1) > end || eth->h_proto != bpf_htons(ETH_P_IP) || ip->ihl < 5 ||
	    ip->frag_off & bpf_htons(IP_FRAGMENT_OFFSET))
		return NULL;
	ports = (void *)ip + ip->ihl * 4L;
	if ((void *)(ports + 1) > end)
		return NULL;

	service = (struct lb_service){ ip->daddr, ports->dest, ip->protocol };
	first = bpf_map_lookup_elem(&services, &service);
	backend = first ? element(&buckets, *first + hash_flow(ip->saddr, ports->source)) : NULL;
	if (!backend)
		return NULL;
	__builtin_memcpy(eth->h_source, eth->h_dest, ETH_ALEN);
	__builtin_memcpy(eth->h_dest, backend->mac, ETH_ALEN);
	return backend;
}

SEC("xdp")
int balancer(struct xdp_md *ctx)
{
	struct lb_backend *backend = steer(ctx);
	struct pipeline_counts *c = element(&counts, 0);

	if (!c)
		return XDP_ABORTED;
	if (backend)
		c->balanced[backend->number % NR_BACKENDS]++;
	else
		c->bypassed++;
	if (c->start) {
		c->clocked_ns += bpf_ktime_get_ns() - c->start;
		c->clocked++;
	}
	return backend ? backend->verdict : XDP_PASS;
}
