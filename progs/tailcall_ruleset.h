/* SPDX-License-Identifier: GPL-2.0 */
/* A ruleset in the manner of Cloudflare's L4Drop: parse the headers, then try each rule. */
#ifndef __TAILCALL_RULESET_H
#define __TAILCALL_RULESET_H

#include <stdbool.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "tailcall_common.h"
#include <bpf/bpf_endian.h>
#include "tailcall_rules.h"

#define IP_FRAGMENT_OFFSET 0x1fff
#define TCP_FLAGS_OFFSET 13

/* Make clang forget what it knows about a value. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* In host order, and 64 bits wide so that -mcpu=v2 needs no shifts to compare them. */
struct headers {
	__u64 saddr, daddr;
	__u64 udp_sport; /* 0 unless UDP */
	__u64 tcp_dport; /* 0 unless TCP; the flags are above the port */
};

static __always_inline bool parse_headers(struct xdp_md *ctx, struct headers *h)
{
	void *data = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;
	struct iphdr *ip = data + sizeof(struct ethhdr);
	struct ethhdr *eth = data;
	struct tcphdr *tcp;
	struct udphdr *udp;

	if ((void *)(ip + 1) > end || eth->h_proto != bpf_htons(ETH_P_IP) || ip->ihl < 5)
		return false;
	h->saddr = bpf_ntohl(ip->saddr);
	h->daddr = bpf_ntohl(ip->daddr);
	if (ip->frag_off & bpf_htons(IP_FRAGMENT_OFFSET))
		return true;

	tcp = (void *)ip + ip->ihl * 4L;
	udp = (void *)tcp;
	if (ip->protocol == IPPROTO_TCP && (void *)(tcp + 1) <= end)
		h->tcp_dport = ((__u8 *)tcp)[TCP_FLAGS_OFFSET] << 16 | bpf_ntohs(tcp->dest);
	else if (ip->protocol == IPPROTO_UDP && (void *)(udp + 1) <= end)
		h->udp_sport = bpf_ntohs(udp->source);
	return true;
}

/*
 * A rule ends in a single branch. With more, 600 rules are too many paths for
 * 4.19's verifier. OPAQUE() keeps clang from turning the list into a search tree.
 */
static __always_inline bool rule_matches(struct headers *h, const int n)
{
	__u64 difference;

	switch (RULE_KIND(n)) {
	case RULE_SOURCE:
		difference = h->saddr ^ RULE_NETWORK(n);
		difference >>= 8;
		break;
	case RULE_UDP:
		difference = (h->udp_sport ^ RULE_PORT(n)) | (h->daddr ^ RULE_VICTIM(n));
		break;
	default:
		difference = h->tcp_dport ^ (RULE_TCP_SYN << 16 | RULE_PORT(n));
		difference &= (RULE_TCP_SYN | RULE_TCP_ACK) << 16 | 0xffff;
	}
	OPAQUE(difference);
	return !difference;
}

/* Spelt out by macros, since clang gives up on unrolling loops of this size. */
#define RULES_1(h, n) rule_matches(h, n)
#define RULES_3(h, n) (RULES_1(h, n) || RULES_1(h, (n) + 1) || RULES_1(h, (n) + 2))
#define RULES_12(h, n) \
	(RULES_3(h, n) || RULES_3(h, (n) + 3) || RULES_3(h, (n) + 6) || RULES_3(h, (n) + 9))
#define RULES_60(h, n)                                                       \
	(RULES_12(h, n) || RULES_12(h, (n) + 12) || RULES_12(h, (n) + 24) || \
	 RULES_12(h, (n) + 36) || RULES_12(h, (n) + 48))
#define RULES_300(h, n)                                                       \
	(RULES_60(h, n) || RULES_60(h, (n) + 60) || RULES_60(h, (n) + 120) || \
	 RULES_60(h, (n) + 180) || RULES_60(h, (n) + 240))

/*
 * Whether a ruleset of 1 or 300 rules, from number first on, drops the packet.
 * Rulesets that are merged into one program each parse again, as they would in
 * a chain, so that the two forms differ by the tail calls alone.
 */
#define ruleset_drops(ctx, first, count)                            \
	({                                                          \
		struct headers h = {};                              \
                                                                    \
		asm volatile("" ::: "memory");                      \
		parse_headers(ctx, &h) && RULES_##count(&h, first); \
	})

static __always_inline bool merged_20x1_drops(struct xdp_md *ctx)
{
#define RULESET_OR(n) ruleset_drops(ctx, n, 1) ||
	return REPEAT_19(RULESET_OR) ruleset_drops(ctx, 19, 1);
}

static __always_inline bool merged_2x300_drops(struct xdp_md *ctx)
{
	return ruleset_drops(ctx, 0, 300) || ruleset_drops(ctx, 300, 300);
}

#endif /* __TAILCALL_RULESET_H */
