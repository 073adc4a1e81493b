// SPDX-License-Identifier: GPL-2.0
/* The verifier's limits on the stack, and on the number of frames, around a tail call. */
#include <test_progs.h>

#include "../finding.h"
#include "sample.h"

#define MOST_STACK 1024 /* twice what any kernel allows */
#define VARIED (-1)

/* Record the largest size up to most that the kernel accepts. It refuses the next one. */
static void record_limit(const char *name, enum answer (*ask)(const void *, int), const void *shape,
			 int most, int latest)
{
	int middle, accepted = 0, refused = most + 1;
	char value[32], latest_value[32];

	while (refused - accepted > 1) {
		middle = (accepted + refused) / 2;
		if (ask(shape, middle) == ACCEPTED)
			accepted = middle;
		else
			refused = middle;
	}
	snprintf(value, sizeof(value), accepted ? "up to %d" : "refused", accepted);
	snprintf(latest_value, sizeof(latest_value), "up to %d", latest);
	finding__behaviour(REFUSALS_TEST, name, value, latest_value);
}

/* Functions that each call the next, and one frame whose size is sought. */
struct stack_shape {
	const char *name;
	int latest;
	int frames[4]; /* in bytes; the first 0 ends them */
	int tail_caller;
	enum btf_func_linkage linkage;
	bool side_by_side; /* the main function calls all others, one after another */
};

static const struct stack_shape stack_shapes[] = {
	{ "in a main function with a tail call", 512, { VARIED } },
	{ "below a subprogram's tail call", 240, { VARIED, 32 }, 1 },
	{ "below a global subprogram's tail call", 240, { VARIED, 32 }, 1, BTF_FUNC_GLOBAL },
	{ "in the first of two frames below a tail call", 176, { VARIED, 64, 32 }, 2 },
	{ "in the second of two frames below a tail call", 176, { 64, VARIED, 32 }, 2 },
	{ "in the last of three frames below a tail call", 144, { 32, 64, VARIED, 32 }, 3 },
	{ "in a global function below a tail call", 176, { 64, VARIED, 32 }, 2, BTF_FUNC_GLOBAL },
	{ "in a subprogram with a tail call", 448, { 64, VARIED }, 1 },
	{ "in a main function with a tail call and a subprogram", 448, { VARIED, 64 } },
	{ "above a subprogram with a tail call", 416, { 32, 64, VARIED }, 1 },
	{ "in a subprogram that returns before a tail call",
	  480,
	  { 32, VARIED, 32 },
	  2,
	  .side_by_side = true },
	{ "below a tail call in the second subprogram called",
	  240,
	  { VARIED, 32, 32 },
	  2,
	  .side_by_side = true },
};

static enum answer ask_stack(const void *data, int bytes)
{
	const struct stack_shape *shape = data;
	struct sample *s = sample__begin(-1);
	int i, callee, count = 0;

	while (count < ARRAY_SIZE(shape->frames) && shape->frames[count])
		count++;
	for (i = 0; i < count; i++) {
		if (i)
			sample__function(s, RETURNS_INT, shape->linkage);
		sample__use_stack(s, shape->frames[i] == VARIED ? bytes : shape->frames[i]);
		for (callee = i + 1; callee < count; callee++)
			if (shape->side_by_side ? !i : callee == i + 1)
				sample__call(s, callee);
		if (i == shape->tail_caller)
			sample__tail_call(s);
	}
	return sample__ask(s);
}

static enum answer ask_depth(const void *unused, int frames)
{
	struct sample *s = sample__begin(-1);

	while (s->code.nr_funcs < frames) {
		sample__call(s, s->code.nr_funcs);
		sample__function(s, RETURNS_INT, BTF_FUNC_STATIC);
	}
	sample__tail_call(s);
	return sample__ask(s);
}

void refusals__stack(void)
{
	const struct stack_shape *shape;
	char name[128];

	for (shape = stack_shapes; shape < stack_shapes + ARRAY_SIZE(stack_shapes); shape++) {
		snprintf(name, sizeof(name), "bytes of stack %s", shape->name);
		record_limit(name, ask_stack, shape, MOST_STACK, shape->latest);
	}
	record_limit("frames down to a tail call", ask_depth, NULL, CODE_MAX_FUNCS, 16);
}
