// SPDX-License-Identifier: GPL-2.0
/*
 * The cost of chains of 0 to 33 tail calls, after Paul Chaignon's "The Cost of
 * BPF Tail Calls" (2021).
 */
#include <test_progs.h>

#include "helpers/hops.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "tailcall_cost.skel.h"

#define TEST "tailcall_cost"

/* Report a step in the curve of cost against length, which the two averages would hide. */
static void report_step(const struct experiment *e)
{
	struct estimate curve[MAX_ENTRIES];
	size_t at;

	for (at = 0; at < e->nr_entries; at++)
		curve[at] = samples__estimate_delta(&e->samples, at, 0);
	at = stats__find_step(curve, e->nr_entries);
	if (at)
		summary__line(
			"  %s: a step of %.1f ns from %zu to %zu calls; those before cost %.1f each",
			e->id.key, curve[at].median - curve[at - 1].median, at - 1, at,
			curve[at - 1].median / (double)(at - 1));
}

/* All lengths take turns, so they are measured together whichever were selected. */
static void measure_lengths(struct experiment *e, double budget)
{
	if (!experiment__sample(e, budget))
		return;
	experiment__report_deltas(e);
	report_step(e);
}

/* Returns the jump that this kernel makes for the key. */
static enum jump measure_chain(const char *key, const struct settings *settings, double share)
{
	struct experiment e = {
		.test = TEST,
		.id.key = key,
		.xdp = settings->xdp,
		.elf_bytes = tailcall_cost__elf_bytes,
	};
	char stem[32], name[48];
	bool measured = false;
	size_t length;

	snprintf(stem, sizeof(stem), "%s_%s", settings->xdp ? "xdp" : "tc", key);
	hops__plan(&e, stem, true);
	if (!experiment__start(&e))
		goto out;

	for (length = 0; length <= MAX_TAIL_CALLS; length++) {
		snprintf(name, sizeof(name), "%s/%s/len%02zu", key, e.figure.jump, length);
		if (!test__start_subtest(name))
			continue;
		if (!measured)
			measure_lengths(&e, settings->budget * share);
		measured = true;
		if (ASSERT_GT(e.samples.nr_loads, 0, "loads"))
			experiment__report_entry(&e, length);
		test__end_subtest();
	}
out:
	experiment__end(&e);
	return e.jump;
}

/*
 * Explain why a jump that the user selected has no subtests. They are named after
 * the jump that this kernel emits.
 */
static void explain_missing_jumps(enum jump with_static, enum jump with_dynamic)
{
	const char *selection = getenv(SETTING_SELECTION) ?: "";
	enum jump jump;

	for (jump = JUMP_DIRECT; jump < NR_JUMPS; jump++) {
		if (jump == with_static || jump == with_dynamic ||
		    !strstr(selection, jump__name(jump)))
			continue;
		summary__skip(
			TEST,
			"this kernel emits no %s jump: a static key gets %s, a dynamic key %s.\n"
			"Boot one that does: ./vmtest.sh %s",
			jump__name(jump), jump__name(with_static), jump__name(with_dynamic),
			jump__how_to_boot(jump));
	}
}

void serial_test_tailcall_cost(void)
{
	enum jump with_static, with_dynamic;
	struct settings settings;

	if (!settings__load(&settings))
		return;
	/* With retpolines, a sample of the dynamic key takes longer. */
	with_static = measure_chain("static", &settings, 0.3);
	with_dynamic = measure_chain("dynamic", &settings, 0.4);
	explain_missing_jumps(with_static, with_dynamic);
}
