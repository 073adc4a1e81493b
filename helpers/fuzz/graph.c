// SPDX-License-Identifier: GPL-2.0
/* Questions about a generated graph: what is marked, what can run, and whether it is valid. */
#include "graph.h"

__u64 fuzz_func__marked_words(const struct fuzz_func *func)
{
	int nr_words = func->frame / 8;
	__u64 lowest, words;

	if (!nr_words)
		return 0;
	lowest = 1ULL << (nr_words - 1);
	words = (func->words & (lowest - 1)) | lowest;
	return func->ctx_saved_in == BPF_REG_10 ? words & ~1ULL : words;
}

unsigned int fuzz_func__marked_regs(const struct fuzz_func *func)
{
	return func->regs & ~(1U << func->ctx_saved_in);
}

/* Whether a step needs the context after an earlier call has clobbered r1. */
bool fuzz_func__must_save_ctx(const struct fuzz_func *func)
{
	const struct fuzz_step *step;
	bool r1_lost = false;

	for_each_step(step, func) {
		if (r1_lost && (step->kind == STEP_CALL || step->kind == STEP_TAIL_CALL))
			return true;
		if (step->kind != STEP_NONE && step->kind != STEP_THROW)
			r1_lost = true;
	}
	return false;
}

bool fuzz_prog__reaches(const struct fuzz_prog *prog, int func, enum fuzz_step_kind kind)
{
	const struct fuzz_step *step;

	for_each_step(step, &prog->funcs[func]) {
		if (step->kind == kind)
			return true;
		if (step->kind == STEP_CALL && fuzz_prog__reaches(prog, step->callee, kind))
			return true;
	}
	return false;
}

unsigned int fuzz_prog__live_funcs(const struct fuzz_prog *prog)
{
	const struct fuzz_step *step;
	unsigned int live = 1;
	int i;

	if (prog->role == ROLE_UNUSED)
		return 0;
	for (i = 0; i < FUZZ_MAX_FUNCS; i++) {
		if (!(live & 1U << i))
			continue;
		for_each_step(step, &prog->funcs[i]) {
			if (step->kind == STEP_CALL)
				live |= 1U << step->callee;
			if (step->kind == STEP_THROW && prog->has_handler)
				live |= 1U << FUZZ_HANDLER;
		}
	}
	return live;
}

static bool func_is_valid(const struct fuzz_func *func)
{
	if (func->ctx_saved_in == BPF_REG_10)
		return func->frame >= 8;
	return func->ctx_saved_in || !fuzz_func__must_save_ctx(func);
}

static bool hook_fits_target(const struct fuzz_graph *graph, const struct fuzz_prog *hook)
{
	const struct fuzz_prog *target = &graph->progs[hook->target_prog];
	const struct fuzz_func *func = &target->funcs[hook->target_func];

	if (!(fuzz_prog__live_funcs(target) & 1U << hook->target_func))
		return false;
	if (hook->role != ROLE_FREPLACE)
		return true;
	/* The verifier takes a tail call for a change to the packet, which callers must expect. */
	if (fuzz_prog__reaches(hook, 0, STEP_TAIL_CALL) &&
	    !fuzz_prog__reaches(target, hook->target_func, STEP_TAIL_CALL))
		return false;
	return (func->global || !hook->target_func) && func->nr_args == hook->funcs[0].nr_args;
}

static bool prog_is_valid(const struct fuzz_graph *graph, const struct fuzz_prog *prog)
{
	unsigned int live = fuzz_prog__live_funcs(prog);
	int i;

	for (i = 0; i <= FUZZ_HANDLER; i++)
		if (live & 1U << i && !func_is_valid(&prog->funcs[i]))
			return false;
	return !fuzz_prog__is_hook(prog) || hook_fits_target(graph, prog);
}

bool fuzz_graph__is_valid(const struct fuzz_graph *graph)
{
	int i;

	for (i = 0; i < FUZZ_MAX_PROGS; i++)
		if (!prog_is_valid(graph, &graph->progs[i]))
			return false;
	for (i = 0; i < graph->nr_rounds; i++)
		if (graph->progs[graph->rounds[i].entry].role != ROLE_MEMBER)
			return false;
	return true;
}
