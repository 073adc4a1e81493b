/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JUMP_H
#define __TAILCOST_JUMP_H

#include "graph.h"

/* The jump that a set of tail calls have in common. */
struct common_jump {
	enum jump jump;
	const char *reason; /* for JUMP_UNKNOWN */
};

const char *jump__name(enum jump jump); /* NULL for JUMP_NONE */

/* The arguments with which vmtest.sh boots a kernel that emits this jump, or NULL. */
const char *jump__how_to_boot(enum jump jump);

struct common_jump jump__of_graph(const struct graph *graph);
struct common_jump jump__of_program(const struct program *program);

/* How its functions return: "plain", the name of a return thunk, "thunk" or "unknown". */
const char *jump__returns(const struct graph *graph);

#endif /* __TAILCOST_JUMP_H */
