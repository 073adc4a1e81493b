// SPDX-License-Identifier: GPL-2.0
/* Checks how tail calls behave: the limit, misses, and what a call must preserve. */
#include <test_progs.h>

#include "helpers/chain.h"
#include "helpers/feature.h"
#include "helpers/prog_run.h"
#include "progs/tailcall_limit.h"
#include "tailcall_limit.skel.h"

static char subtest_name[64]; /* as TEST/SUBTEST, to name it in a skip */

static long run(const struct bpf_program *prog)
{
	struct packet packet = packet__build(ordinary_flow);

	return prog_run__once(bpf_program__fd(prog), &packet);
}

static struct bpf_program *select_caller(struct tailcall_limit *skel, const char *stem,
					 const char *key)
{
	struct bpf_program *prog;
	char name[32];

	snprintf(name, sizeof(name), "%s_%s", stem, key);
	prog = bpf_object__find_program_by_name(skel->obj, name);
	bpf_program__set_autoload(prog, true);
	return prog;
}

static bool load_with_targets(struct tailcall_limit *skel)
{
	bpf_program__set_autoload(skel->progs.first_target, true);
	bpf_program__set_autoload(skel->progs.second_target, true);
	return ASSERT_OK(tailcall_limit__load(skel), "load");
}

static bool set_slot(struct tailcall_limit *skel, __u32 slot, const struct bpf_program *prog)
{
	return chain__check(chain__set_slot(skel->maps.slots, slot, prog), subtest_name);
}

/* Of 40 linked programs, a run reaches the 34th from wherever it starts, every time. */
static void check_limit(struct tailcall_limit *skel, const char *stem)
{
	struct chain chain;

	if (!ASSERT_OK(chain__select(&chain, skel->obj, stem), "select") ||
	    !ASSERT_OK(tailcall_limit__load(skel), "load"))
		return;
	ASSERT_EQ(run(chain.progs[0]), 0, "tail calls before linking");
	if (!chain__check(chain__link(&chain, skel->maps.slots), subtest_name))
		return;
	ASSERT_EQ(run(chain.progs[0]), MAX_TAIL_CALLS, "tail calls");
	ASSERT_EQ(run(chain.progs[1]) - 1, MAX_TAIL_CALLS, "tail calls from the second program");
	ASSERT_EQ(run(chain.progs[10]), LIMIT_SLOTS - 1, "end of a chain within the limit");
}

static void check_empty_slot(struct tailcall_limit *skel, const char *key)
{
	struct bpf_program *caller = select_caller(skel, "slot", key);

	if (load_with_targets(skel) && set_slot(skel, 0, skel->progs.first_target) &&
	    set_slot(skel, 2, skel->progs.first_target))
		ASSERT_EQ(run(caller), LIMIT_FELL_THROUGH, "empty slot between full ones");
}

static void check_out_of_range(struct tailcall_limit *skel, const char *key)
{
	struct bpf_program *last = select_caller(skel, "last_slot", key);
	struct bpf_program *past_end = select_caller(skel, "past_end", key);
	struct bpf_program *negative = select_caller(skel, "negative", key);

	if (!load_with_targets(skel) || !set_slot(skel, 0, skel->progs.first_target) ||
	    !set_slot(skel, LIMIT_SLOTS - 1, skel->progs.first_target))
		return;
	ASSERT_EQ(run(last), LIMIT_FIRST_TARGET, "key max_entries - 1");
	ASSERT_EQ(run(past_end), LIMIT_FELL_THROUGH, "key max_entries");
	ASSERT_EQ(run(negative), LIMIT_FELL_THROUGH, "key 0xffffffff");
}

static void check_replaced_slot(struct tailcall_limit *skel, const char *key)
{
	struct bpf_program *caller = select_caller(skel, "slot", key);
	__u32 slot = 1;

	if (!load_with_targets(skel))
		return;
	if (set_slot(skel, slot, skel->progs.first_target))
		ASSERT_EQ(run(caller), LIMIT_FIRST_TARGET, "filled slot");
	if (set_slot(skel, slot, skel->progs.second_target))
		ASSERT_EQ(run(caller), LIMIT_SECOND_TARGET, "replaced slot");
	if (ASSERT_OK(bpf_map__delete_elem(skel->maps.slots, &slot, sizeof(slot), 0), "delete"))
		ASSERT_EQ(run(caller), LIMIT_FELL_THROUGH, "emptied slot");
}

/* The chain overwrites r6 to r9 and then returns into the subprogram's caller. */
static void check_subprog(struct tailcall_limit *skel, const char *stem)
{
	struct bpf_program *caller = skel->progs.from_subprog;
	struct chain chain;

	if (!feature__require(FEATURE_SUBPROG_TAIL_CALL, subtest_name))
		return;
	bpf_program__set_autoload(caller, true);
	if (!ASSERT_OK(chain__select(&chain, skel->obj, stem), "select") ||
	    !ASSERT_OK(tailcall_limit__load(skel), "load"))
		return;
	ASSERT_EQ(run(caller), LIMIT_FELL_THROUGH, "before linking");
	if (chain__check(chain__link(&chain, skel->maps.slots), subtest_name))
		ASSERT_EQ(run(caller), MAX_TAIL_CALLS, "tail calls");
}

static void subtest(const char *name, void (*check)(struct tailcall_limit *, const char *),
		    const char *variant)
{
	struct tailcall_limit *skel;

	if (!test__start_subtest(name))
		return;
	snprintf(subtest_name, sizeof(subtest_name), "tailcall_limit/%s", name);
	skel = tailcall_limit__open();
	if (!ASSERT_OK_PTR(skel, "open"))
		return;
	check(skel, variant);
	tailcall_limit__destroy(skel);
}

void test_tailcall_limit(void)
{
	subtest("static/33_calls", check_limit, "static");
	subtest("static/empty_slot", check_empty_slot, "static");
	subtest("static/out_of_range", check_out_of_range, "static");
	subtest("static/replaced_slot", check_replaced_slot, "static");
	subtest("dynamic/33_calls", check_limit, "dynamic");
	subtest("dynamic/empty_slot", check_empty_slot, "dynamic");
	subtest("dynamic/out_of_range", check_out_of_range, "dynamic");
	subtest("dynamic/replaced_slot", check_replaced_slot, "dynamic");
	subtest("callee_saved", check_limit, "registers");
	subtest("large_stack", check_limit, "stack");
	subtest("subprog", check_subprog, "registers");
}
