// SPDX-License-Identifier: GPL-2.0
/* Every call here goes forward, so a kernel that has lost the limit still ends each run. */
#include "tailcall_common.h"
#include "tailcall_limit.h"

#define STACK_WORDS 56	      /* 448 of the 512 bytes */
#define CALLER_STACK_WORDS 24 /* a subprogram's callers may hold 256 bytes */

PROG_ARRAY(slots, LIMIT_SLOTS);

/* skb->mark is 0 in a test run, which the verifier cannot know. */
#define call_static(skb, slot) bpf_tail_call_static(skb, &slots, slot)
#define call_dynamic(skb, slot) bpf_tail_call(skb, &slots, (skb)->mark + (slot))
#define call_either(skb, slot) ((slot) % 2 ? call_static(skb, slot) : (void)call_dynamic(skb, slot))

/* Hold values in all of r6 to r9 across a statement. True if they came through. */
#define registers_survive(seed, statement)                                                \
	({                                                                                \
		register long r6 asm("r6") = (seed) + 6, r7 asm("r7") = (seed) + 7;       \
		register long r8 asm("r8") = (seed) + 8, r9 asm("r9") = (seed) + 9;       \
                                                                                          \
		asm volatile("" : "+r"(r6), "+r"(r7), "+r"(r8), "+r"(r9));                \
		statement;                                                                \
		asm volatile("" : "+r"(r6), "+r"(r7), "+r"(r8), "+r"(r9));                \
		!((r6 - (seed)-6) | (r7 - (seed)-7) | (r8 - (seed)-8) | (r9 - (seed)-9)); \
	})

/*
 * The same for a stack frame. The values come from the packet, or the verifier would fold them.
 * Without the barrier, clang 22 loads every word first, and spills them past the 512 bytes.
 */
#define stack_survives(skb, words, statement)                                    \
	({                                                                       \
		volatile long frame[words];                                      \
		long i, fill = ~(long)(skb)->len, lost = 0;                      \
                                                                                 \
		_Pragma("unroll") for (i = 0; i < (words); i++) frame[i] = fill; \
		statement;                                                       \
		_Pragma("unroll") for (i = 0; i < (words); i++)                  \
		{                                                                \
			lost |= frame[i] ^ fill;                                 \
			asm volatile("" : "+r"(lost));                           \
		}                                                                \
		!lost;                                                           \
	})

#define PROG(name) SEC("?tc") int name(struct __sk_buff *skb)

#define CALLER(name, call, slot, result) \
	PROG(name)                       \
	{                                \
		call(skb, slot);         \
		return result;           \
	}

#define STATIC_HOP(n) CALLER(static_##n, call_static, (n) + 1, n)
#define DYNAMIC_HOP(n) CALLER(dynamic_##n, call_dynamic, (n) + 1, n)

#define REGISTERS_HOP(n)                                                                          \
	PROG(registers_##n)                                                                       \
	{                                                                                         \
		volatile long seed = skb->len * (n);                                              \
                                                                                                  \
		return registers_survive(seed, call_either(skb, (n) + 1)) ? (n) :                 \
									    LIMIT_REGISTERS_LOST; \
	}

/* The counter lives below the frame, so each program has a frame of another size. */
#define STACK_HOP(n)                                                   \
	PROG(stack_##n)                                                \
	{                                                              \
		return stack_survives(skb, STACK_WORDS - (n) % 11 * 5, \
				      call_either(skb, (n) + 1)) ?     \
			       (n) :                                   \
			       LIMIT_STACK_LOST;                       \
	}

REPEAT_40(STATIC_HOP)
REPEAT_40(DYNAMIC_HOP)
REPEAT_40(REGISTERS_HOP)
REPEAT_40(STACK_HOP)

CALLER(slot_static, call_static, 1, LIMIT_FELL_THROUGH)
CALLER(slot_dynamic, call_dynamic, 1, LIMIT_FELL_THROUGH)
CALLER(last_slot_static, call_static, LIMIT_SLOTS - 1, LIMIT_FELL_THROUGH)
CALLER(last_slot_dynamic, call_dynamic, LIMIT_SLOTS - 1, LIMIT_FELL_THROUGH)
CALLER(past_end_static, call_static, LIMIT_SLOTS, LIMIT_FELL_THROUGH)
CALLER(past_end_dynamic, call_dynamic, LIMIT_SLOTS, LIMIT_FELL_THROUGH)
CALLER(negative_static, call_static, -1, LIMIT_FELL_THROUGH)
CALLER(negative_dynamic, call_dynamic, -1, LIMIT_FELL_THROUGH)

PROG(first_target)
{
	return LIMIT_FIRST_TARGET;
}

PROG(second_target)
{
	return LIMIT_SECOND_TARGET;
}

static __noinline int subprog(struct __sk_buff *skb)
{
	int result = LIMIT_FELL_THROUGH;

	call_static(skb, 1);
	barrier_var(result); /* or clang would use the constant in the caller */
	return result;
}

/* The chain returns here, and must not have touched this frame or these registers. */
PROG(from_subprog)
{
	volatile long seed = skb->len, result, registers_ok;

	if (!stack_survives(skb, CALLER_STACK_WORDS,
			    registers_ok = registers_survive(seed, result = subprog(skb))))
		return LIMIT_STACK_LOST;
	return registers_ok ? (int)result : LIMIT_REGISTERS_LOST;
}
