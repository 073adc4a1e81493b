/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_CHAIN_H
#define __TAILCOST_CHAIN_H

#include <errno.h>

#include <bpf/libbpf.h>

#define MAX_TAIL_CALLS 33 /* the kernel's limit: 34 programs */
#define CHAIN_MAX_PROGS 40

/* The programs of an object that are named STEM_0, STEM_1 and so on. */
struct chain {
	struct bpf_program *progs[CHAIN_MAX_PROGS];
	unsigned int nr_progs;
	const struct bpf_object *obj;
};

/* Find the programs in an open object and have them loaded with it. */
int chain__select(struct chain *chain, struct bpf_object *obj, const char *stem);

static inline int chain__fd(const struct chain *chain, unsigned int position)
{
	return bpf_program__fd(chain->progs[position]);
}

/*
 * Fails with -EUNSAFE where a call to the program could crash the kernel. Every
 * test that runs on a host fills its slots through this.
 */
#define EUNSAFE EHWPOISON /* which bpf() never returns */
int chain__set_slot(const struct bpf_map *slots, __u32 slot, const struct bpf_program *prog);

bool chain__is_safe_target(const struct bpf_program *prog);

/* Put each program but the first in the slot of its own number. */
int chain__link(const struct chain *chain, const struct bpf_map *slots);

/*
 * Select a chain in an open object, load it, and link it in the array "slots". Its
 * programs must return their position. That proves each link: once it is made, a
 * run from the start must get exactly one program further.
 */
int chain__load_and_prove(struct chain *chain, struct bpf_object *obj, const char *stem);

/* ASSERT_OK(err, name), but -EUNSAFE skips the test or subtest of that name, with the reason. */
bool chain__check(int err, const char *name);

#endif /* __TAILCOST_CHAIN_H */
