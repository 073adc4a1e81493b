// SPDX-License-Identifier: GPL-2.0
/* The JIT's output for a struct chain. */
#include <test_progs.h>

#include "jit.h"

static int add_programs(struct graph *graph, const struct chain *chain)
{
	unsigned int i;
	int index;

	for (i = 0; i < chain->nr_progs; i++) {
		index = graph__add(graph, chain__fd(chain, i));
		if (index < 0)
			return index;
	}
	return 0;
}

int jit__jump(const struct chain *chain, enum jump *jump)
{
	struct graph graph = {};
	int err = add_programs(&graph, chain);

	*jump = jump__of_graph(&graph).jump;
	graph__free(&graph);
	return err;
}
