/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JIT_H
#define __TAILCOST_JIT_H

#include "chain.h"
#include "graph.h"
#include "jump.h"

/* The jump that the hops of a linked chain make. */
int jit__jump(const struct chain *chain, enum jump *jump);

/*
 * For a test that drives the sampler itself, and so has no struct experiment: the
 * machine code of a linked chain, which jit__report() puts in the results.
 */
struct jit_capture {
	struct graph graph;
	struct jump_site site;
};

/* Code that the kernel withholds is no error: the jump is JUMP_UNKNOWN, with a reason. */
int jit__capture(struct jit_capture *capture, const struct chain *chain);
void jit__free(struct jit_capture *capture);

/* A chain of 34 programs is replayed as those of progs/tailcall_hop.h are. */
void jit__report(const struct jit_capture *capture, const char *test, const char *key,
		 const char *prog_type);

#endif /* __TAILCOST_JIT_H */
