// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a graph on one CPU while a second process changes its slots on another.
 *
 * The changes are planned beforehand, and the changer counts those that it has begun
 * and ended. So the runner knows all that a slot can have held during each run, and
 * the model accepts any of that at each tail call.
 */
#include <sched.h>
#include <sys/mman.h>
#include <test_progs.h>

#include "../clock.h"
#include "fuzz.h"

#define CHANGED_SLOTS 2
#define MAX_CHANGES (3 * FUZZ_MAX_SLOTS)
#define RUNS_PER_LOAD 24
#define NO_PROG (-1)
#define NS_TO_EMPTY 30000000000 /* a closed array takes milliseconds, but a guest may be starved */

struct change {
	int slot, prog;
};

/* Shared by both processes. */
struct progress {
	_Atomic int begun, ended; /* changes */
	_Atomic long runs;
	_Atomic int to_load; /* a program that the changer asks the runner to load, or NO_PROG */
	_Atomic bool closing, finished;
	struct fuzz_result changer; /* what the kernel refused it */
};

struct racer {
	struct fuzz_loaded loaded;
	enum fuzz_race_kind kind;
	struct change changes[MAX_CHANGES];
	int nr_changes;
	struct progress *progress;
	bool saw_a_call; /* in the last run */
};

int fuzz__move_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(0, sizeof(set), &set) ? -errno : 0;
}

/* A program that reaches a slot by a constant key, and so is patched when it changes. */
static int direct_caller(const struct fuzz_graph *graph, const struct fuzz_target *slot)
{
	const struct fuzz_step *step;
	int prog, func;

	for (prog = 0; prog < FUZZ_MAX_PROGS; prog++)
		for (func = 0; func < FUZZ_MAX_FUNCS; func++)
			for_each_step(step, &graph->progs[prog].funcs[func])
				if (step->kind == STEP_TAIL_CALL &&
				    step->key_kind == KEY_CONSTANT &&
				    step->targets[0].array == slot->array &&
				    step->targets[0].key == slot->key)
					return prog;
	return NO_PROG;
}

static void plan_change(struct racer *racer, int slot, int prog)
{
	bool exists = prog == FUZZ_EMPTY || racer->loaded.graph->progs[prog].role == ROLE_MEMBER;

	racer->changes[racer->nr_changes++] = (struct change){ slot, exists ? prog : 0 };
}

/* Empty, fill and replace a few slots, those with direct sites first. */
static void plan_changes(struct racer *racer)
{
	const struct fuzz_graph *graph = racer->loaded.graph;
	int direct, slot, left = CHANGED_SLOTS;

	for (direct = 1; direct >= 0; direct--) {
		for (slot = 0; slot < graph->nr_slots && left; slot++) {
			if ((direct_caller(graph, &graph->slots[slot]) != NO_PROG) != direct)
				continue;
			if (racer->kind != RACE_CLOSE) {
				plan_change(racer, slot, FUZZ_EMPTY);
				plan_change(racer, slot, 0);
			}
			plan_change(racer, slot, 1);
			left--;
		}
	}
}

/*
 * Swap a slot between two copies of its program for as long as the runner takes to load a caller.
 * The JIT links a new program's sites within microseconds, which a single change would seldom hit.
 * To the model, the slot holds the same program throughout.
 */
static int swap_during_load(struct racer *racer, const struct change *change)
{
	struct fuzz_loaded *loaded = &racer->loaded;
	int *fd = &loaded->prog_fds[change->prog], other = dup(*fd), used;
	int err = fuzz_loaded__reload(loaded, change->prog);

	racer->progress->to_load = direct_caller(loaded->graph,
						 &loaded->graph->slots[change->slot]);
	while (!err && racer->progress->to_load != NO_PROG) {
		err = fuzz_loaded__set_slot(loaded, change->slot, change->prog);
		used = *fd;
		*fd = other;
		other = used;
	}
	close(other);
	return err;
}

/* A fresh copy has its only reference in the slot, so the next change frees it. */
static int make_change(struct racer *racer, const struct change *change)
{
	bool fresh = racer->kind != RACE_SLOTS && change->prog != FUZZ_EMPTY;
	struct fuzz_loaded *loaded = &racer->loaded;
	int err;

	if (fresh && fuzz_loaded__reload(loaded, change->prog))
		return -1;
	racer->progress->begun++;
	err = fuzz_loaded__set_slot(loaded, change->slot, change->prog);
	racer->progress->ended++;
	if (!err && fresh && racer->kind == RACE_LOADS)
		err = swap_during_load(racer, change);
	if (fresh)
		fuzz_loaded__close_prog(loaded, change->prog);
	return err;
}

static void change_slots(struct racer *racer)
{
	struct progress *progress = racer->progress;
	long runs;
	int i;

	racer->loaded.result = &progress->changer;
	fuzz__move_to_cpu(0);
	for (i = 0; i < racer->nr_changes; i++) {
		for (runs = progress->runs; progress->runs < runs + 2;)
			usleep(100);
		if (make_change(racer, &racer->changes[i]))
			break;
	}
	progress->closing = racer->kind == RACE_CLOSE;
	fuzz_loaded__close(&racer->loaded);
	progress->finished = true;
}

/* Find all that the slots can have held after so many changes had ended, and until now. */
static void find_held(const struct racer *racer, int ended, struct fuzz_race *race)
{
	int i, begun = racer->progress->begun;
	const struct change *change;

	for (i = 0; i < FUZZ_MAX_SLOTS; i++)
		race->held[i] = FUZZ_HELD(racer->loaded.links.slots[i]);
	for (i = 0; i < begun; i++) {
		change = &racer->changes[i];
		if (i < ended)
			race->held[change->slot] = 0;
		race->held[change->slot] |= FUZZ_HELD(change->prog);
	}
	for (i = 0; i < FUZZ_MAX_SLOTS && racer->progress->closing; i++)
		race->held[i] |= FUZZ_HELD(FUZZ_EMPTY);
}

/* Load the program that the changer asks for, and now and then the entry too. */
static int load_callers(struct racer *racer, int entry)
{
	struct progress *progress = racer->progress;

	if (progress->to_load != NO_PROG) {
		if (fuzz_loaded__reload(&racer->loaded, progress->to_load))
			return -1;
		progress->to_load = NO_PROG;
	}
	if (progress->runs % (RUNS_PER_LOAD + 1) != RUNS_PER_LOAD)
		return 0;
	return fuzz_loaded__reload(&racer->loaded, entry);
}

static int run_and_check(struct racer *racer)
{
	struct fuzz_loaded *loaded = &racer->loaded;
	const struct fuzz_graph *graph = loaded->graph;
	long runs = racer->progress->runs;
	const struct fuzz_round *round = &graph->rounds[runs % graph->nr_rounds];
	struct fuzz_state state = { .fuel = fuzz__race_fuel(graph), .inputs = round->inputs };
	struct fuzz_result *result = loaded->result;
	struct fuzz_race race = { .log = state.log };
	int ended;

	if (racer->kind == RACE_LOADS && load_callers(racer, round->entry))
		return -1;
	ended = racer->progress->ended;
	if (fuzz_loaded__run(loaded, round->entry, &state))
		return -1;
	find_held(racer, ended, &race);
	racer->progress->runs++;
	racer->saw_a_call = state.trace.entered > 1;

	fuzz__predict_race(loaded->kernel, graph, round, &race, &result->expected);
	result->actual = state.trace;
	result->fuel = state.fuel;
	if (!memcmp(&result->actual, &result->expected, sizeof(result->actual)))
		return 0;
	result->status = FUZZ_DIFFERED;
	return -1;
}

/* Go on until no round makes a tail call any more. */
static void run_until_empty(struct racer *racer)
{
	struct fuzz_result *result = racer->loaded.result;
	__u64 deadline = clock__now() + NS_TO_EMPTY;
	int misses = 0;

	while (misses < racer->loaded.graph->nr_rounds && !run_and_check(racer)) {
		misses = racer->saw_a_call ? 0 : misses + 1;
		if (clock__now() > deadline) {
			result->status = FUZZ_REFUSED;
			strcpy(result->refusal, "empty a prog array that was closed.");
			return;
		}
	}
}

static void race_with(struct racer *racer, pid_t changer)
{
	struct fuzz_result *result = racer->loaded.result;
	struct progress *progress = racer->progress;
	int i, err = 0;

	if (racer->kind == RACE_CLOSE)
		fuzz_loaded__close_arrays(&racer->loaded);
	while (!err && !progress->finished)
		err = run_and_check(racer);
	if (err)
		kill(changer, SIGKILL);
	else if (progress->changer.status != FUZZ_AGREED)
		*result = progress->changer;
	else if (racer->kind == RACE_CLOSE)
		run_until_empty(racer);
	else
		for (i = 0; i < racer->loaded.graph->nr_rounds && !err; i++)
			err = run_and_check(racer);
	waitpid(changer, NULL, 0);
}

long fuzz__race(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph,
		enum fuzz_race_kind kind, struct fuzz_result *result)
{
	struct racer racer = { { kernel, graph, result }, kind };
	pid_t changer;
	long runs;

	racer.progress = mmap(NULL, sizeof(*racer.progress), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (racer.progress == MAP_FAILED)
		abort();
	racer.progress->to_load = NO_PROG;
	plan_changes(&racer);
	if (!fuzz_loaded__open(&racer.loaded)) {
		changer = fork();
		if (changer < 0)
			abort();
		if (!changer) {
			change_slots(&racer);
			_exit(0);
		}
		race_with(&racer, changer);
	}
	fuzz_loaded__close(&racer.loaded);
	runs = racer.progress->runs;
	munmap(racer.progress, sizeof(*racer.progress));
	return runs;
}
