// SPDX-License-Identifier: GPL-2.0
/* Prints a graph in the verifier's notation, without the instructions that keep the trace. */
#include <test_progs.h>

#include "fuzz.h"

static const char *const role_names[] = {
	[ROLE_FENTRY] = "fentry",
	[ROLE_FEXIT] = "fexit",
	[ROLE_FREPLACE] = "freplace",
};

static void print_func_name(FILE *out, int prog, int func)
{
	fprintf(out, "p%d", prog);
	if (func == FUZZ_HANDLER)
		fputs("_exception_cb", out);
	else if (func)
		fprintf(out, "_f%d", func);
}

static void print_key(FILE *out, __u64 key)
{
	fprintf(out, key < 1024 ? "%llu" : "%#llx", (unsigned long long)key);
}

static void print_target(FILE *out, const struct fuzz_target *target)
{
	fprintf(out, "r2 = a%d; r3 = ", target->array);
	print_key(out, target->key);
}

static void print_tail_call(FILE *out, const struct fuzz_step *step)
{
	if (step->key_kind == KEY_FROM_INPUT)
		fprintf(out, "r2 = a%d; r3 = key%d", step->targets[0].array, step->input);
	else
		print_target(out, &step->targets[0]);
	if (step->key_kind == KEY_BY_BRANCH) {
		fprintf(out, "; if key%d { ", step->input);
		print_target(out, &step->targets[1]);
		fputs(" }", out);
	}
	fputs("; call bpf_tail_call", out);
}

static void print_step(FILE *out, int prog, const struct fuzz_func *func,
		       const struct fuzz_step *step)
{
	bool passes_ctx = step->kind == STEP_TAIL_CALL || step->kind == STEP_CALL;

	fputs("    ", out);
	if (step->guard)
		fprintf(out, "if entered %s bound%d: ", step->guard == GUARD_BELOW ? "<" : ">=",
			step->input);
	if (passes_ctx && func->ctx_saved_in == BPF_REG_10)
		fputs("r1 = *(u64 *)(r10 - 8); ", out);
	else if (passes_ctx && func->ctx_saved_in)
		fprintf(out, "r1 = r%d; ", func->ctx_saved_in);

	if (step->kind == STEP_TAIL_CALL) {
		print_tail_call(out, step);
	} else if (step->kind == STEP_CALL) {
		fputs("call ", out);
		print_func_name(out, prog, step->callee);
	} else {
		fputs(step->kind == STEP_THROW ? "call bpf_throw" : "call bpf_get_numa_node_id",
		      out);
	}
	fputc('\n', out);
}

static void print_marks(FILE *out, const struct fuzz_func *func)
{
	int i;

	for (i = BPF_REG_6; i <= BPF_REG_9; i++)
		if (func->clobbered & 1U << i)
			fprintf(out, "    r%d = -1\n", i);
	if (func->ctx_saved_in == BPF_REG_10)
		fputs("    *(u64 *)(r10 - 8) = r1\n", out);
	else if (func->ctx_saved_in)
		fprintf(out, "    r%d = r1\n", func->ctx_saved_in);
	for (i = 0; i < func->frame / 8; i++)
		if (fuzz_func__marked_words(func) & 1ULL << i)
			fprintf(out, "    *(u64 *)(r10 - %d) = mark\n", 8 * (i + 1));
	if (func->frame % 8)
		fprintf(out, "    *(u8 *)(r10 - %d) = mark\n", func->frame);
	for (i = BPF_REG_6; i <= BPF_REG_9; i++)
		if (fuzz_func__marked_regs(func) & 1U << i)
			fprintf(out, "    r%d = mark\n", i);
}

static void print_prog_kind(FILE *out, const struct fuzz_graph *graph, const struct fuzz_prog *prog)
{
	if (fuzz_prog__is_hook(prog)) {
		fprintf(out, " %s on ", role_names[prog->role]);
		print_func_name(out, prog->target_prog, prog->target_func);
	} else {
		fputs(graph->raw_tp ? " raw_tp" : " tc", out);
	}
	if (prog->arena)
		fprintf(out, ", reads arena %d", prog->arena);
	if (prog->blinded)
		fputs(", blinded", out);
}

static void print_func(FILE *out, const struct fuzz_graph *graph, int prog, int index)
{
	const struct fuzz_func *func = &graph->progs[prog].funcs[index];
	const struct fuzz_step *step;

	print_func_name(out, prog, index);
	fputc(':', out);
	if (!index)
		print_prog_kind(out, graph, &graph->progs[prog]);
	else if (index != FUZZ_HANDLER)
		fputs(func->global ? " global" : " static", out);
	if (func->nr_args)
		fprintf(out, ", %d arguments", 1 + func->nr_args);
	fputc('\n', out);
	print_marks(out, func);
	for_each_step(step, func)
		if (step->kind != STEP_NONE)
			print_step(out, prog, func, step);
	fputs("    exit\n", out);
}

/* A bit for each input or array that the programs name. */
struct uses {
	unsigned int keys, bounds, arrays;
};

static void add_uses(const struct fuzz_func *func, struct uses *uses)
{
	const struct fuzz_step *step;

	for_each_step(step, func) {
		if (step->kind != STEP_NONE && step->guard)
			uses->bounds |= 1U << step->input;
		if (step->kind != STEP_TAIL_CALL)
			continue;
		uses->arrays |= 1U << step->targets[0].array;
		if (step->key_kind == KEY_BY_BRANCH)
			uses->arrays |= 1U << step->targets[1].array;
		if (step->key_kind != KEY_CONSTANT)
			uses->keys |= 1U << step->input;
	}
}

static void print_changes(FILE *out, const struct fuzz_graph *graph, const struct fuzz_links *old,
			  const struct fuzz_links *new)
{
	int i;

	for (i = 0; i < graph->nr_slots; i++) {
		if (new->slots[i] == (old ? old->slots[i] : FUZZ_EMPTY))
			continue;
		fprintf(out, "a%d[%u] = ", graph->slots[i].array, (__u32)graph->slots[i].key);
		if (new->slots[i] == FUZZ_EMPTY)
			fputs("empty\n", out);
		else
			fprintf(out, "p%d\n", new->slots[i]);
	}
	for (i = 0; i < FUZZ_MAX_PROGS; i++)
		if (fuzz_prog__is_hook(&graph->progs[i]) &&
		    new->attached[i] != (old && old->attached[i]))
			fprintf(out, "%s p%d\n", new->attached[i] ? "attach" : "detach", i);
}

static void print_run(FILE *out, const struct fuzz_round *round, const struct uses *uses)
{
	int i;

	fprintf(out, "run p%d", round->entry);
	for (i = 0; i < FUZZ_NR_INPUTS; i++) {
		if (uses->keys & 1U << i) {
			fprintf(out, ", key%d = ", i);
			print_key(out, round->inputs.keys[i]);
		}
		if (uses->bounds & 1U << i)
			fprintf(out, ", bound%d = %d", i, round->inputs.bounds[i]);
	}
	fputc('\n', out);
}

void fuzz__print_graph(FILE *out, const struct fuzz_graph *graph)
{
	const struct fuzz_round *rounds = graph->rounds;
	struct uses uses = {};
	int i, func;

	for (i = 0; i < FUZZ_MAX_PROGS; i++) {
		for (func = 0; func <= FUZZ_HANDLER; func++) {
			if (!(fuzz_prog__live_funcs(&graph->progs[i]) & 1U << func))
				continue;
			print_func(out, graph, i, func);
			add_uses(&graph->progs[i].funcs[func], &uses);
		}
	}
	for (i = 0; i < graph->nr_arrays; i++)
		if (uses.arrays & 1U << i)
			fprintf(out, "a%d: prog array, max_entries %u\n", i, graph->max_entries[i]);
	for (i = 0; i < graph->nr_rounds; i++) {
		print_changes(out, graph, i ? &rounds[i - 1].links : NULL, &rounds[i].links);
		print_run(out, &rounds[i], &uses);
	}
}

static const char *sum_name(int sum)
{
	static const char *const names[NR_SUMS] = {
		"r0 after a call", "r1 on entry", "r2 on entry", "r3 on entry", "r4 on entry",
		"r5 on entry",	   "r6",	  "r7",		 "r8",		"r9",
		"the stack",	   "the arena",
	};

	return names[sum];
}

void fuzz__print_fault(FILE *out, const struct fuzz_result *result)
{
	const struct fuzz_trace *expected = &result->expected, *actual = &result->actual;
	int sum = 0;

	while (sum < NR_SUMS && actual->sums[sum] == expected->sums[sum])
		sum++;

	if (result->status == FUZZ_REFUSED)
		fprintf(out, "The kernel refused to %s\n", result->refusal);
	else if (actual->entered != expected->entered)
		fprintf(out, "Expected %lld tail calls, but %lld came%s.\n",
			(long long)expected->entered - 1, (long long)actual->entered - 1,
			actual->entered > result->fuel ? " before the run was cut short" : "");
	else if (actual->path != expected->path)
		fputs("The number of tail calls is right, but other code ran than expected.\n",
		      out);
	else if (sum < NR_SUMS)
		fprintf(out, "The right code ran, but it read a wrong value from %s.\n",
			sum_name(sum));
	else
		fputs("The right code ran, but the run returned a wrong value.\n", out);
}

static void print_row(FILE *out, const char *name, __u64 expected, __u64 actual)
{
	if (actual != expected)
		fprintf(out, "%s: expected %#llx, got %#llx\n", name, (unsigned long long)expected,
			(unsigned long long)actual);
}

/* Print the values that differ, except those that follow from an earlier difference. */
void fuzz__print_traces(FILE *out, const struct fuzz_result *result)
{
	const struct fuzz_trace *expected = &result->expected, *actual = &result->actual;
	char name[48];
	int sum;

	if (result->status != FUZZ_DIFFERED || actual->entered != expected->entered)
		return;
	print_row(out, "hash of the path", expected->path, actual->path);
	if (actual->path != expected->path)
		return;
	for (sum = 0; sum < NR_SUMS; sum++) {
		snprintf(name, sizeof(name), "sum of %s", sum_name(sum));
		print_row(out, name, expected->sums[sum], actual->sums[sum]);
	}
	print_row(out, "return value", expected->retval, actual->retval);
}
