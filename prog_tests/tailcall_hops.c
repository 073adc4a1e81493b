// SPDX-License-Identifier: GPL-2.0
/* The cost of a tail call from programs like real ones, which tailcall_cost's bare hop is not. */
#include <test_progs.h>

#include "helpers/feature.h"
#include "helpers/hops.h"
#include "helpers/settings.h"
#include "tailcall_hops.skel.h"
#include "tailcall_hops_calls.skel.h"

#define TEST "tailcall_hops"
#define NR_SHAPES 6

static int load_calls(struct experiment *e, struct bpf_object *obj)
{
	struct entry *entry;
	char name[32];
	int err;

	err = bpf_object__load(obj);
	if (err)
		return err;
	for (entry = e->entries; entry < e->entries + e->nr_entries; entry++) {
		snprintf(name, sizeof(name), "calls_%u", entry->id.length);
		entry->fd = bpf_program__fd(bpf_object__find_program_by_name(obj, name));
		entry->result = entry->id.length;
	}
	return 0;
}

/* Time function calls, without any tail call: a change to the prologue affects every program. */
static void measure_calls(double budget)
{
	struct experiment e = {
		.test = TEST,
		.id.variant = "calls",
		.elf_bytes = tailcall_hops_calls__elf_bytes,
	};

	if (!test__start_subtest("calls"))
		return;
	hops__plan(&e, NULL, false);
	e.load = load_calls;
	e.entries[0].headline = true; /* no difference shows the main function's own prologue */
	experiment__run(&e, budget);
}

static void measure_with_subprogs(const char *shape, double budget)
{
	char name[CASE_NAME_LEN];

	snprintf(name, sizeof(name), TEST "/%s", shape);
	if (feature__has(FEATURE_SUBPROG_TAIL_CALL))
		hops__measure(TEST, shape, tailcall_hops__elf_bytes, budget);
	else if (test__start_subtest(shape))
		feature__require(FEATURE_SUBPROG_TAIL_CALL, name);
}

void serial_test_tailcall_hops(void)
{
	struct settings settings;
	double budget;

	if (!settings__load(&settings))
		return;
	budget = settings.budget / NR_SHAPES;
	hops__measure(TEST, "stack", tailcall_hops__elf_bytes, budget);
	hops__measure(TEST, "regs", tailcall_hops__elf_bytes, budget);
	hops__measure(TEST, "typical", tailcall_hops__elf_bytes, budget);
	measure_with_subprogs("subprog", budget);
	measure_calls(budget);
	measure_with_subprogs("nested", budget);
}
