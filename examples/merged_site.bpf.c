// SPDX-License-Identifier: GPL-2.0
/* Two calls with constant keys, which clang merges into one. docs/audit.md mends it. */
#include <linux/bpf.h>
#include <linux/if_ether.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
	IPV4,
	IPV6,
	NR_PARSERS
};

SEC("tc")
int parse_ipv4(struct __sk_buff *skb)
{
	return 0;
}

SEC("tc")
int parse_ipv6(struct __sk_buff *skb)
{
	return 0;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, NR_PARSERS);
	__type(key, __u32);
	__array(values, int(struct __sk_buff *));
} parsers SEC(".maps") = {
	.values = { [IPV4] = parse_ipv4, [IPV6] = parse_ipv6 },
};

SEC("tc")
int entry(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		bpf_tail_call(skb, &parsers, IPV4);
	else
		bpf_tail_call(skb, &parsers, IPV6);
	return 0;
}
