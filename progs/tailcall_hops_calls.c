// SPDX-License-Identifier: GPL-2.0
/* Programs that call functions and make no tail call. Each returns how many calls it made. */
#include "tailcall_common.h"

#define FUNCTION(n)                                  \
	static __noinline long count_##n(long calls) \
	{                                            \
		barrier_var(calls);                  \
		return calls + 1;                    \
	}
REPEAT_33(FUNCTION)

#define CALL(n, length)     \
	if ((n) < (length)) \
		calls = count_##n(calls);

#define PROGRAM(length)                           \
	SEC("tc")                                 \
	int calls_##length(struct __sk_buff *skb) \
	{                                         \
		long calls = 0;                   \
                                                  \
		barrier_var(calls);               \
		REPEAT_33(CALL, length)           \
		return (int)calls;                \
	}

PROGRAM(0)
PROGRAM(4)
PROGRAM(33)
