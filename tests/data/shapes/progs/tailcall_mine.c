// SPDX-License-Identifier: GPL-2.0
/* A new shape of hop, as docs/development.md shows it. */
#include "tailcall_hop.h"

#define MARKING(name, call, n)      \
	TC_PROG(name)               \
	{                           \
		skb->cb[0] = n;     \
		call(skb, (n) + 1); \
		return n;           \
	}

HOP_SHAPE(marking, MARKING)
