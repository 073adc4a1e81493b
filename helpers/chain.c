// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>

#include "chain.h"
#include "prog_run.h"

int chain__select(struct chain *chain, struct bpf_object *obj, const char *stem)
{
	struct bpf_program *prog;
	char name[64];

	for (chain->nr_progs = 0; chain->nr_progs < CHAIN_MAX_PROGS; chain->nr_progs++) {
		snprintf(name, sizeof(name), "%s_%u", stem, chain->nr_progs);
		prog = bpf_object__find_program_by_name(obj, name);
		if (!prog)
			break;
		bpf_program__set_autoload(prog, true);
		chain->progs[chain->nr_progs] = prog;
	}
	return chain->nr_progs ? 0 : -ENOENT;
}

int chain__set_slot(const struct bpf_map *slots, __u32 slot, const struct bpf_program *prog)
{
	int fd = bpf_program__fd(prog);

	return bpf_map__update_elem(slots, &slot, sizeof(slot), &fd, sizeof(fd), BPF_ANY);
}

int chain__link(const struct chain *chain, const struct bpf_map *slots)
{
	unsigned int i;
	int err = 0;

	for (i = 1; i < chain->nr_progs && !err; i++)
		err = chain__set_slot(slots, i, chain->progs[i]);
	return err;
}

int chain__link_and_prove(const struct chain *chain, const struct bpf_map *slots)
{
	struct packet packet = packet__build(ordinary_flow);
	unsigned int i;
	long reached;
	int err;

	for (i = 1; i < chain->nr_progs; i++) {
		err = chain__set_slot(slots, i, chain->progs[i]);
		if (err)
			return err;
		reached = prog_run__once(chain__fd(chain, 0), &packet);
		if (reached < 0)
			return (int)reached;
		if (reached != i) {
			printf("broken chain: it should make %u tail calls, and made %ld\n", i,
			       reached);
			return -EBADMSG;
		}
	}
	return 0;
}
