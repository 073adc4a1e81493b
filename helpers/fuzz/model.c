// SPDX-License-Identifier: GPL-2.0
/* Predicts the trace of a run. It mirrors the code of assemble.c, and models the kernel's part. */
#include <test_progs.h>

#include "fuzz.h"

/* The most programs that a run may enter. Before 6.12, branching chains make up to 2^33 calls. */
#define MAX_FUEL 120
/* Extra fuel: enough to show a kernel making too many calls, too little to overrun its stack. */
#define SPARE_FUEL 4

/* 33 calls from deep subprograms could need more than the kernel's 16 KiB of stack. */
#define STACK_BUDGET 9000
#define FRAME_OVERHEAD 72 /* the return address, rbp, the count's two slots and five registers */
#define TRAMPOLINE_FRAME 160

struct model {
	const bool *traits;
	const struct fuzz_graph *graph;
	const struct fuzz_round *round;
	struct fuzz_trace *trace;
	__u64 fuel;
	const struct fuzz_race *race; /* NULL if no slot changes during the run */
	int deepest;		      /* bytes of the kernel's stack */
	bool throwing;		      /* bpf_throw() is unwinding to its program's main function */
};

/* One activation of a function. */
struct frame {
	int prog, func;
	int below;  /* bytes of stack in use by its callers */
	int *count; /* the tail call count that applies to it */
	__u64 arg;
};

static __u32 run_prog(struct model *model, struct frame frame);
static __u32 call(struct model *model, struct frame frame);

static __u64 add_to_path(struct model *model, const struct frame *frame, int place)
{
	struct fuzz_trace *trace = model->trace;

	trace->path = trace->path * FUZZ_PATH_FACTOR + fuzz__event(frame->prog, frame->func, place);
	return trace->path;
}

static void read_marks(struct model *model, const struct fuzz_prog *prog,
		       const struct fuzz_func *func, __u64 mark)
{
	__u64 *sums = model->trace->sums;
	int reg;

	sums[SUM_STACK] += mark * __builtin_popcountll(fuzz_func__marked_words(func));
	if (func->frame % 8)
		sums[SUM_STACK] += (__u8)mark;
	for (reg = BPF_REG_6; reg <= BPF_REG_9; reg++)
		if (fuzz_func__marked_regs(func) & 1U << reg)
			sums[reg] += mark + (__u64)reg * FUZZ_MARK_STRIDE;
	sums[SUM_ARENA] += FUZZ_ARENA_VALUE(prog->arena);
}

static void read_arguments(struct model *model, const struct fuzz_prog *prog,
			   const struct frame *frame)
{
	__u64 *sums = model->trace->sums;
	int i;

	if (frame->func == FUZZ_HANDLER)
		sums[BPF_REG_1] += frame->arg;
	else if (!fuzz_prog__is_tracer(prog))
		sums[BPF_REG_1] += FUZZ_CTX_VALUE;
	for (i = 0; i < prog->funcs[frame->func].nr_args; i++)
		sums[BPF_REG_2 + i] += frame->arg + i;
}

static bool guard_allows(const struct model *model, const struct fuzz_step *step)
{
	bool below = model->trace->entered < model->round->inputs.bounds[step->input];

	return step->guard == GUARD_NONE || below == (step->guard == GUARD_BELOW);
}

/*
 * What a tail call finds in a slot. In a race that is whatever the log shows, if the
 * slot held it at some time during the run.
 */
static int occupant(const struct model *model, int slot)
{
	const struct fuzz_trace *trace = model->trace;
	const struct fuzz_race *race = model->race;
	int prog;

	if (!race)
		return model->round->links.slots[slot];
	for (prog = 0; prog < FUZZ_MAX_PROGS; prog++)
		if (race->held[slot] & FUZZ_HELD(prog) &&
		    race->log[trace->entered % FUZZ_LOG_SIZE] == fuzz__entry(trace->path, prog))
			return prog;
	/* A miss if the slot was ever empty. Otherwise a call, which the run did not make. */
	return FUZZ_EMPTY + __builtin_ctz(race->held[slot]);
}

/* bpf_tail_call(). Returns the program that it jumps to, or FUZZ_EMPTY if it falls through. */
static int tail_call(const struct model *model, const struct fuzz_step *step, int *count)
{
	__u64 input = model->round->inputs.keys[step->input];
	struct fuzz_target target = step->targets[step->key_kind == KEY_BY_BRANCH && input & 1];
	__u32 key = step->key_kind == KEY_FROM_INPUT ? input : target.key;
	const struct fuzz_graph *graph = model->graph;
	int i, next = FUZZ_EMPTY;

	if (key >= graph->max_entries[target.array] || *count >= FUZZ_CALL_LIMIT)
		return FUZZ_EMPTY;
	for (i = 0; i < graph->nr_slots; i++)
		if (graph->slots[i].array == target.array && graph->slots[i].key == key)
			next = occupant(model, i);
	if (next != FUZZ_EMPTY || !model->traits[EMPTY_SLOT_IS_FREE])
		(*count)++;
	return next;
}

static __u32 run_func(struct model *model, struct frame frame)
{
	const struct fuzz_prog *prog = &model->graph->progs[frame.prog];
	const struct fuzz_func *func = &prog->funcs[frame.func];
	int depth = frame.below + func->frame + FRAME_OVERHEAD;
	struct fuzz_trace *trace = model->trace;
	int own_count = *frame.count;
	const struct fuzz_step *step;
	struct frame next;
	__u64 mark;
	__u32 ret;

	model->deepest = MAX(model->deepest, depth);
	if (!model->traits[COUNT_IS_SHARED])
		frame.count = &own_count;
	read_arguments(model, prog, &frame);
	if (!frame.func && fuzz_prog__is_counted(prog) && ++trace->entered > model->fuel)
		return 0;
	mark = add_to_path(model, &frame, 0);

	for_each_step(step, func) {
		if (step->kind == STEP_NONE || !guard_allows(model, step))
			continue;
		if (step->kind == STEP_THROW) {
			model->throwing = true;
			return trace->path;
		}
		if (step->kind == STEP_TAIL_CALL) {
			/* The callee takes over this frame, and enters past any hook. */
			next = (struct frame){ .below = frame.below, .count = frame.count };
			next.prog = tail_call(model, step, frame.count);
			if (next.prog != FUZZ_EMPTY)
				return run_prog(model, next);
		}
		if (step->kind == STEP_CALL) {
			next = (struct frame){ frame.prog, step->callee, depth, frame.count,
					       trace->path };
			ret = call(model, next);
			if (model->throwing)
				return ret;
			trace->sums[BPF_REG_0] += ret;
			read_marks(model, prog, func, mark);
		}
		add_to_path(model, &frame, step - func->steps + 1);
	}
	read_marks(model, prog, func, mark);
	return trace->path;
}

/* An exception ends the program that threw it, and no program below that. */
static __u32 run_prog(struct model *model, struct frame frame)
{
	__u32 ret = run_func(model, frame);

	if (!model->throwing)
		return ret;
	model->throwing = false;
	if (!model->graph->progs[frame.prog].has_handler)
		return ret;
	frame.func = FUZZ_HANDLER;
	frame.arg = ret;
	return run_func(model, frame);
}

static int find_hook(const struct model *model, enum fuzz_role role, const struct frame *frame)
{
	const struct fuzz_prog *hook;
	int i;

	for (i = 0; i < FUZZ_MAX_PROGS; i++) {
		hook = &model->graph->progs[i];
		if (hook->role == role && model->round->links.attached[i] &&
		    hook->target_prog == frame->prog && hook->target_func == frame->func)
			return i;
	}
	return FUZZ_EMPTY;
}

/* A hook is entered at its first byte, so it counts its tail calls from zero. */
static __u32 run_hook(struct model *model, int hook, const struct frame *frame)
{
	int count = 0;

	return run_prog(model, (struct frame){ hook, 0, frame->below + TRAMPOLINE_FRAME, &count,
					       frame->arg });
}

/* Enter a function at its first byte, where the hooks are. */
static __u32 call(struct model *model, struct frame frame)
{
	int freplace = find_hook(model, ROLE_FREPLACE, &frame);
	int fentry = find_hook(model, ROLE_FENTRY, &frame);
	int fexit = find_hook(model, ROLE_FEXIT, &frame);
	__u32 ret;

	if (freplace != FUZZ_EMPTY)
		return run_hook(model, freplace, &frame);
	if (fentry != FUZZ_EMPTY)
		run_hook(model, fentry, &frame);
	if (fexit != FUZZ_EMPTY)
		frame.below += TRAMPOLINE_FRAME;
	ret = frame.func ? run_func(model, frame) : run_prog(model, frame);
	if (fexit != FUZZ_EMPTY)
		run_hook(model, fexit, &frame);
	return ret;
}

__u64 fuzz__predict(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph,
		    const struct fuzz_round *round, struct fuzz_trace *trace)
{
	struct model model = { kernel->traits, graph, round, trace, MAX_FUEL };
	int count;

	for (;;) {
		*trace = (struct fuzz_trace){};
		model.deepest = count = 0;
		trace->retval = call(&model, (struct frame){ round->entry, .count = &count });
		if (model.deepest <= STACK_BUDGET)
			return MIN(model.fuel, trace->entered + SPARE_FUEL);
		model.fuel = MIN(model.fuel, trace->entered) * 3 / 4;
	}
}

void fuzz__predict_race(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph,
			const struct fuzz_round *round, const struct fuzz_race *race,
			struct fuzz_trace *trace)
{
	struct model model = { kernel->traits, graph, round, trace, fuzz__race_fuel(graph), race };
	int count = 0;

	*trace = (struct fuzz_trace){};
	trace->retval = call(&model, (struct frame){ round->entry, .count = &count });
}

/* The path is not known beforehand, so the deepest one must fit the kernel's stack. */
__u64 fuzz__race_fuel(const struct fuzz_graph *graph)
{
	int i, deepest = FUZZ_MAX_STACK_BELOW + FUZZ_MAX_FUNCS * FRAME_OVERHEAD;

	for (i = 0; i < FUZZ_MAX_PROGS; i++)
		if (fuzz_prog__reaches(&graph->progs[i], 0, STEP_CALL))
			return STACK_BUDGET / deepest - 1;
	return FUZZ_CALL_LIMIT + SPARE_FUEL;
}
