// SPDX-License-Identifier: GPL-2.0
/*
 * Hops as real programs make them. Of the 116 functions with a tail call in the
 * Cilium objects of vbpf/ebpf-samples (cilium-core), the median has a frame of
 * 208 bytes, and 111 use all of r6 to r9.
 */
#include <linux/if_ether.h>

#include "tailcall_hop.h"
#include <bpf/bpf_endian.h>

#define FRAME_SIZE 208
#define WRONG_PACKET 100 /* no position in a chain */

/*
 * The verifier sizes a frame by its deepest access, so one store will do. In C,
 * clang would drop the rest of an array, even of a volatile one.
 */
#define with_frame(statement)                                                          \
	({                                                                             \
		asm volatile("*(u64 *)(r10 - %0) = %1" : : "i"(FRAME_SIZE), "r"(skb)); \
		statement;                                                             \
	})

#define with_registers(statement)                                          \
	({                                                                 \
		register long r6 asm("r6") = 6, r7 asm("r7") = 7;          \
		register long r8 asm("r8") = 8, r9 asm("r9") = 9;          \
                                                                           \
		asm volatile("" : "+r"(r6), "+r"(r7), "+r"(r8), "+r"(r9)); \
		statement;                                                 \
		asm volatile("" : : "r"(r6), "r"(r7), "r"(r8), "r"(r9));   \
	})

static __always_inline int is_ipv4(struct __sk_buff *skb)
{
	struct ethhdr *eth = (void *)(long)skb->data;

	return (void *)(eth + 1) <= (void *)(long)skb->data_end &&
	       eth->h_proto == bpf_htons(ETH_P_IP);
}

#define STACK(name, call, n)                    \
	TC_PROG(name)                           \
	{                                       \
		with_frame(call(skb, (n) + 1)); \
		return n;                       \
	}

#define REGS(name, call, n)                         \
	TC_PROG(name)                               \
	{                                           \
		with_registers(call(skb, (n) + 1)); \
		return n;                           \
	}

#define TYPICAL(name, call, n)                                  \
	TC_PROG(name)                                           \
	{                                                       \
		if (!is_ipv4(skb))                              \
			return WRONG_PACKET;                    \
		with_frame(with_registers(call(skb, (n) + 1))); \
		return n;                                       \
	}

#define CALLING_FUNCTION(name, call, n)                                                    \
	static __noinline int name##_call(struct __sk_buff *skb)                           \
	{                                                                                  \
		int position = n;                                                          \
                                                                                           \
		call(skb, (n) + 1);                                                        \
		barrier_var(position); /* or clang would use the constant in the caller */ \
		return position;                                                           \
	}

/* Each program's frame stays on the stack, so the chain ends in a return for each hop. */
#define SUBPROG(name, call, n)           \
	CALLING_FUNCTION(name, call, n)  \
	TC_PROG(name)                    \
	{                                \
		return name##_call(skb); \
	}

/*
 * Bare hops in a chain that a function starts, at 0 for 33 calls and at 29 for 4. Since
 * 116e04ba1459 ("bpf, x64: Fix tailcall hierarchy", 6.12) they count in that caller's frame.
 */
#define NESTED(name, call, n)                    \
	CALLING_FUNCTION(name, call, n)          \
	TC_PROG(name)                            \
	{                                        \
		if ((n) == 0 || (n) == 29)       \
			return name##_call(skb); \
		call(skb, (n) + 1);              \
		return n;                        \
	}

HOP_SHAPE(stack, STACK)
HOP_SHAPE(regs, REGS)
HOP_SHAPE(typical, TYPICAL)
HOP_SHAPE(subprog, SUBPROG)
HOP_SHAPE(nested, NESTED)
