// SPDX-License-Identifier: GPL-2.0
/* Tail calls as people write them. The kernel says which of them are direct. */
#include "common.h"

#define PROGRAM(name) SEC("tc") int name(struct __sk_buff *skb)
#define CALL(key) bpf_tail_call(skb, &jumps, key)

PROG_ARRAY(jumps, 8);
PROG_ARRAY(others, 8);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4);
	__type(key, __u32);
	__type(value, __u32);
} routes SEC(".maps");

const volatile __u32 configured = 2;
const volatile int enabled = 1;
__u32 variable = 3;

static __noinline int with_key(struct __sk_buff *skb, __u32 key)
{
	CALL(key);
	return (int)skb->len;
}

static __noinline int classify(struct __sk_buff *skb)
{
	return skb->len > 100 ? 1 : 2;
}

__noinline int global_with_key(struct __sk_buff *skb, __u32 key)
{
	CALL(key);
	return 0;
}

/* clang-format off */
PROGRAM(constant) { CALL(1); return 0; }
PROGRAM(past_the_end) { CALL(8); return 0; }
PROGRAM(one_after_another) { CALL(1); CALL(2); CALL(7); return 0; }
PROGRAM(kept_apart)
{
	if (skb->mark)
		bpf_tail_call_static(skb, &jumps, 1);
	else
		bpf_tail_call_static(skb, &jumps, 2);
	return 0;
}
PROGRAM(merged) { if (skb->mark) CALL(1); else CALL(2); return 0; }
PROGRAM(switched)
{
	switch (skb->protocol) {
	case bpf_htons(0x0800): CALL(1); break;
	case bpf_htons(0x86dd): CALL(2); break;
	case bpf_htons(0x8100): CALL(5); break;
	}
	return 0;
}
PROGRAM(parsed)
{
	__u8 *data = (__u8 *)(long)skb->data;

	if (data + 24 > (__u8 *)(long)skb->data_end || (data[12] << 8 | data[13]) != 0x0800)
		return 0;
	CALL(data[23] == 6 ? 3 : 4);
	return 0;
}
PROGRAM(two_maps) { bpf_tail_call(skb, skb->mark ? (void *)&jumps : &others, 1); return 0; }
PROGRAM(from_context) { CALL(skb->cb[0]); return 0; }
PROGRAM(masked) { CALL(skb->mark & 3); return 0; }
PROGRAM(modulo) { CALL(bpf_get_prandom_u32() % 3); return 0; }
PROGRAM(bounded) { __u32 key = skb->mark; if (key >= 2 && key < 6) CALL(key); return 0; }
PROGRAM(compared) { __u64 key = skb->mark; if (key == 3) { barrier_var(key); CALL(key); } return 0; }
PROGRAM(hidden) { __u64 key = 4; barrier_var(key); CALL(key + 1); return 0; }
PROGRAM(spilled) { volatile __u64 key = 6; CALL(key); return 0; }
PROGRAM(half_a_slot) { volatile __u32 key = 6; CALL(key); return 0; }
PROGRAM(from_variable) { CALL(variable); return 0; }
PROGRAM(from_rodata) { CALL(configured); return 0; }
PROGRAM(guarded) { if (enabled) CALL(skb->mark ? 1 : 4); return 0; }
PROGRAM(after_a_setting) { if (enabled) skb->priority = 1; CALL(skb->mark ? 1 : 4); return 0; }
PROGRAM(from_map)
{
	__u32 mark = skb->mark, *key = bpf_map_lookup_elem(&routes, &mark);

	if (key)
		CALL(*key);
	return 0;
}
PROGRAM(from_buffer) { __u32 key = 0; bpf_skb_load_bytes(skb, 0, &key, 4); CALL(key); return 0; }
PROGRAM(looped)
{
#pragma clang loop unroll(disable)
	for (int i = 0; i < 4; i++)
		CALL(i);
	return 0;
}
PROGRAM(passed_once) { return with_key(skb, 3); }
PROGRAM(passed_twice) { return with_key(skb, 3) + with_key(skb, 4); }
PROGRAM(passed_to_global) { return global_with_key(skb, 3); }
PROGRAM(returned) { CALL(classify(skb)); return 0; }
/* clang-format on */
