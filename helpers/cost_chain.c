// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "cost_chain.h"
#include "tailcall_cost.skel.h"

int cost_chain__load(struct cost_chain *c, const char *prog_type, const char *key)
{
	char stem[32];
	int err;

	c->skel = tailcall_cost__open();
	if (!c->skel)
		return -errno;
	snprintf(stem, sizeof(stem), "%s_%s", prog_type, key);
	err = chain__load_and_prove(&c->chain, c->skel->obj, stem);
	if (err)
		cost_chain__unload(c);
	return err;
}

void cost_chain__unload(struct cost_chain *c)
{
	tailcall_cost__destroy(c->skel);
	c->skel = NULL;
}
