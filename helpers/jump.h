/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JUMP_H
#define __TAILCOST_JUMP_H

#include "graph.h"

/* What the JIT emitted for a tail call. */
enum jump {
	JUMP_UNKNOWN,
	JUMP_DIRECT,
	JUMP_RETPOLINE,
	JUMP_LFENCE,
	JUMP_ITS,
	JUMP_PLAIN,
	JUMP_INTERPRETED,
	NR_JUMPS,
	JUMP_NONE = NR_JUMPS, /* there is no tail call */
	JUMP_MIXED,	      /* its tail calls make different jumps */
};

struct jump_site {
	enum jump jump;
	const char *reason; /* for JUMP_UNKNOWN */
};

const char *jump__name(enum jump jump); /* NULL for JUMP_NONE */

/* The arguments with which vmtest.sh boots a kernel that emits this jump, or NULL. */
const char *jump__how_to_boot(enum jump jump);

/* The jump that every function with a tail call makes. */
struct jump_site jump__of_graph(const struct graph *graph);
struct jump_site jump__of_program(const struct graph *graph, const struct program *program);

/* How its functions return: "plain", the name of a return thunk, "thunk" or "unknown". */
const char *jump__returns(const struct graph *graph);

/* Whether any of the graph's code jumps to this address. */
bool jump__reaches(const struct graph *graph, __u64 addr);

#endif /* __TAILCOST_JUMP_H */
