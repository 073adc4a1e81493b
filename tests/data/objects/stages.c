// SPDX-License-Identifier: GPL-2.0
/*
 * A chain of 20 tc stages for the tests. Global variables make a stage slow, rewrite
 * the packet, loop, miss, or go by the packet, a map or chance. --slot fills "spare".
 */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char _license[] SEC("license") = "GPL";

#ifndef SLOW
#define SLOW (-1)
#endif

const volatile int length = 4, slow = SLOW, rewrite = -1, loop = -1, miss = -1;
const volatile int by_packet = -1, by_map = -1, by_chance = -1, by_table = -1;
int runs;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4);
	__type(key, __u32);
	__type(value, __u16);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} table SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 4);
	__uint(key_size, 4);
	__uint(value_size, 4);
} spare SEC(".maps");

/* clang-format off */
#define LATER(f) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) \
	f(15) f(16) f(17) f(18) f(19)
/* clang-format on */
#define DECLARE(n) int stage_##n(struct __sk_buff *skb);
#define SLOT(n) [n] = stage_##n,
LATER(DECLARE)

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 21);
	__uint(key_size, 4);
	__array(values, int(struct __sk_buff *));
} next SEC(".maps") = { .values = { LATER(SLOT) } };

/* 200 multiplications, each of which waits for the last. */
static __always_inline void delay(struct __sk_buff *skb)
{
	long x = skb->len;

	asm volatile(".rept 200; %0 *= %0; .endr" : "+r"(x));
	if (x == 5)
		skb->mark = 1;
}

static __always_inline int stage(struct __sk_buff *skb, const int n)
{
	__u8 *data = (void *)(long)skb->data;
	__u32 *source = (void *)data + 26;

	if (data + 40 > (__u8 *)(long)skb->data_end)
		return 2;
	if (n == slow)
		delay(skb);
	/* A second run on the same packet ends here. */
	if (n == rewrite && data[0]++)
		return 2;
	if ((n == by_packet && data[23] != 17) || (n == by_map && runs++ % 2) ||
	    (n == by_chance && bpf_get_prandom_u32() % 64 == 0))
		return 0;
	if (n == by_table) {
		__u32 key = *source;
		__u16 *verdict = bpf_map_lookup_elem(&table, &key);

		if (verdict)
			return *verdict;
	}
	if (n == miss)
		bpf_tail_call_static(skb, &spare, 3);
	if (n == loop)
		bpf_tail_call_static(skb, &next, 1);
	if (n + 1 < length)
		bpf_tail_call_static(skb, &next, n + 1);
	return 0;
}

#define STAGE(n)                             \
	SEC("tc")                            \
	int stage_##n(struct __sk_buff *skb) \
	{                                    \
		return stage(skb, n);        \
	}
STAGE(0)
LATER(STAGE)
