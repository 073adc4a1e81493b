/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_COST_CHAIN_H
#define __TAILCOST_COST_CHAIN_H

#include "chain.h"

/* One full chain of progs/tailcall_cost.c. Every run of it returns MAX_TAIL_CALLS. */
struct cost_chain {
	struct tailcall_cost *skel;
	struct chain chain;
};

/* prog_type is "tc" or "xdp", and key is "static" or "dynamic". A failure leaves nothing. */
int cost_chain__load(struct cost_chain *c, const char *prog_type, const char *key);
void cost_chain__unload(struct cost_chain *c);

/* A shorter chain is a run that enters further along: emptying a slot would wait for RCU. */
static inline int cost_chain__entry(const struct cost_chain *c, unsigned int length)
{
	return chain__fd(&c->chain, MAX_TAIL_CALLS - length);
}

#endif /* __TAILCOST_COST_CHAIN_H */
