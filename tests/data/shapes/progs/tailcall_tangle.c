// SPDX-License-Identifier: GPL-2.0
/* All that replay takes in one graph, and programs that it must refuse. */
#include "tailcall_common.h"

PROG_ARRAY(first, 100);
PROG_ARRAY(second, 8);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 4);
	__type(key, __u32);
	__type(value, __u32);
} next SEC(".maps");

volatile __u32 bonus = 1000;

static __noinline int by_table(struct __sk_buff *skb, __u32 key)
{
	__u32 *slot = bpf_map_lookup_elem(&next, &key);

	if (slot)
		bpf_tail_call(skb, &second, *slot);
	return (int)key;
}

SEC("?tc")
int start(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &first, 3); /* stays empty */
	barrier();
	bpf_tail_call(skb, &first, 77);
	return 1;
}

SEC("?tc")
int middle(struct __sk_buff *skb)
{
	return by_table(skb, skb->mark + 2) + (int)bonus;
}

/* The length, and the IP protocol. */
SEC("?tc")
int finish(struct __sk_buff *skb)
{
	__u8 *data = (void *)(long)skb->data;

	return data + 24 > (__u8 *)(long)skb->data_end ? 2 : (int)skb->len + data[23];
}

SEC("?tc")
int helper(struct __sk_buff *skb)
{
	return !bpf_ktime_get_ns();
}

SEC("?tc")
int field(struct __sk_buff *skb)
{
	return (int)skb->pkt_type > 100;
}
