// SPDX-License-Identifier: GPL-2.0
/* The JIT's output for a struct chain. */
#include <test_progs.h>

#include "hops.h"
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

int jit__capture(struct jit_capture *capture, const struct chain *chain)
{
	int err;

	*capture = (struct jit_capture){ .graph.obj = chain->obj };
	err = add_programs(&capture->graph, chain);
	if (!err)
		err = graph__follow(&capture->graph);
	capture->graph.obj = NULL; /* it may be closed before the report */
	capture->site = jump__of_graph(&capture->graph);
	if (err)
		jit__free(capture);
	return err;
}

void jit__free(struct jit_capture *capture)
{
	graph__free(&capture->graph);
}

void jit__report(const struct jit_capture *capture, const char *test, const char *key,
		 const char *prog_type)
{
	struct experiment e = { .test = test, .id.key = key, .xdp = !strcmp(prog_type, "xdp") };
	size_t i;

	if (capture->graph.nr_programs == MAX_TAIL_CALLS + 1)
		hops__plan(&e, NULL, true);
	for (i = 0; i < e.nr_entries; i++)
		e.entries[i].program = MAX_TAIL_CALLS - i;
	experiment__write_graph(&e, &capture->graph);
}
