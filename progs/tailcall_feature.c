// SPDX-License-Identifier: GPL-2.0
/* Programs that helpers/feature.c only loads, to learn what the kernel accepts. */
#include "tailcall_common.h"

PROG_ARRAY(slots, 1);

static __noinline int subprog(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &slots, 0);
	return (int)skb->len;
}

SEC("tc")
int subprog_tail_call(struct __sk_buff *skb)
{
	return subprog(skb);
}
