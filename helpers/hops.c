// SPDX-License-Identifier: GPL-2.0
/* The experiment on a chain of like programs, each of which returns its position. */
#include <test_progs.h>

#include "hops.h"

static int load_chain(struct experiment *e, struct bpf_object *obj)
{
	struct chain chain;
	size_t i;
	int err;

	err = chain__load_and_prove(&chain, obj, e->ctx);
	if (err)
		return err;
	if (chain.nr_progs != MAX_TAIL_CALLS + 1)
		return -EINVAL;
	for (i = 0; i < e->nr_entries; i++)
		e->entries[i].fd = chain__fd(&chain, MAX_TAIL_CALLS - e->entries[i].id.length);
	return 0;
}

static void add_delta(struct experiment *e, const char *metric, unsigned int length)
{
	struct delta *delta = &e->deltas[e->nr_deltas++];

	*delta = (struct delta){ .id = e->id, .divisor = length };
	delta->id.metric = metric;
	while (e->entries[delta->a].id.length != length)
		delta->a++;
}

void hops__plan(struct experiment *e, const char *stem, bool every_length)
{
	struct entry *entry;
	unsigned int length;

	e->packet = packet__build(ordinary_flow);
	e->load = load_chain;
	e->ctx = (void *)stem;
	for (length = 0; length <= MAX_TAIL_CALLS; length++) {
		if (!every_length && length && length != SHORT_CHAIN && length != MAX_TAIL_CALLS)
			continue;
		entry = &e->entries[e->nr_entries++];
		*entry = (struct entry){ .id = e->id, .result = MAX_TAIL_CALLS };
		entry->id.has_length = true;
		entry->id.length = length;
		entry->weight = 20 * length;
	}
	add_delta(e, "per_call", MAX_TAIL_CALLS);
	add_delta(e, "per_call_4", SHORT_CHAIN);
}

void hops__measure(const char *test, const char *shape, const void *(*elf_bytes)(size_t *),
		   double budget)
{
	static const char *const keys[] = { "static", "dynamic" };
	char name[CASE_NAME_LEN], stem[CASE_NAME_LEN];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(keys); i++) {
		struct experiment e = {
			.test = test,
			.id = { .variant = shape, .key = keys[i] },
			.elf_bytes = elf_bytes,
		};

		if (!test__start_subtest(case__name(&e.id, name)))
			continue;
		snprintf(stem, sizeof(stem), "%s_%s", shape, keys[i]);
		hops__plan(&e, stem, false);
		experiment__run(&e, budget / 2);
	}
	test__end_subtest();
}
