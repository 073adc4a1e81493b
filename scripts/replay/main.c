// SPDX-License-Identifier: GPL-2.0
/*
 * replay BUDGET CPU_LIMIT NR_PLANS LEAST_JUMPS LEAST_NOPS APART < plans > samples
 *
 * Times captured JIT output in user space, for "tailcost replay". The output is
 * doubles: the number of preempted batches, the reference loops' two least times,
 * nanoseconds by entry and load, and then the reference by load. A budget of 0 asks
 * for one short trial. If APART is 1, each run ends before the next one starts.
 */
#include <alloca.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arena.h"
#include "helpers/arch/cpu.h"
#include "helpers/reference.h"
#include "helpers/sampler.h"
#include "plan.h"
#include "sandbox.h"

#define EXIT_CANNOT_SET_UP 3
#define WARM_UP 100
#define REPEAT 200
#define MAX_LOADS 500

/* The runner is built everywhere, and started only on x86-64. */
#ifdef __x86_64__
#define FINISH_STORES __builtin_ia32_mfence
#define FINISH_INSTRUCTIONS __builtin_ia32_lfence
#else
#define FINISH_STORES abort
#define FINISH_INSTRUCTIONS abort
#endif

/* One entry of one plan. */
struct replay_case {
	const struct plan *plan;
	const struct entry *entry;
};

/* The kernel maps packed JIT output in huge pages, and older output in small ones. */
enum {
	SMALL_TEXT,
	HUGE_TEXT,
	DATA,
	NR_ARENAS
};

struct replay {
	struct arena arenas[NR_ARENAS];
	struct plan *plans;
	struct replay_case *cases;
	size_t nr_plans, nr_cases;
	size_t stack_shift;
	bool keeps_runs_apart;
};

static void __attribute__((noreturn)) quit(int status, const char *message)
{
	(void)!write(STDERR_FILENO, message, strlen(message));
	_exit(status);
}

static struct arena *text_of(struct replay *r, const struct plan *plan)
{
	return &r->arenas[plan->head.packed ? HUGE_TEXT : SMALL_TEXT];
}

static void unload(void *ctx)
{
	struct replay *r = ctx;
	size_t i;

	for (i = 0; i < NR_ARENAS; i++)
		arena__unmap(&r->arenas[i]);
}

/* Start placing at a random plan, so that none always gets the same physical pages. */
static int load(void *ctx)
{
	struct replay *r = ctx;
	size_t i, first = random();
	int err = 0;

	r->stack_shift = 16 + (size_t)random() % 4096;
	for (i = 0; i < NR_ARENAS && !err; i++)
		err = arena__map(&r->arenas[i]);
	for (i = 0; i < r->nr_plans && !err; i++) {
		struct plan *plan = &r->plans[(first + i) % r->nr_plans];

		plan__place(plan, arena__take(text_of(r, plan), plan->text_size),
			    arena__take(&r->arenas[DATA], plan->data_size));
	}
	for (i = 0; i < NR_ARENAS && !err; i++)
		err = arena__seal(&r->arenas[i]);
	if (err)
		unload(r);
	return err;
}

/*
 * Run a case many times. Returns whether every run gave the right result.
 *
 * The CPU starts a run while the last one still waits for its stores, and it does so in the
 * kernel's loop too, unless a mitigation there stops it. A fence stands in for that mitigation, or
 * for the system call that comes with a fresh packet.
 */
static bool __attribute__((noinline))
run(const struct replay_case *c, unsigned int repeat, bool apart)
{
	uint32_t (*prog)(void *ctx) = (void *)c->plan->addresses[c->entry->piece];
	void *ctx = c->plan->addresses[c->plan->head.context];
	uint32_t wrong = 0, result = c->entry->result;
	bool fresh = c->plan->head.fresh;

	while (repeat--) {
		if (fresh) {
			plan__refresh(c->plan);
			FINISH_STORES(); /* or the run would wait for them */
			FINISH_INSTRUCTIONS();
		}
		wrong |= prog(ctx) ^ result;
		if (apart || fresh)
			FINISH_INSTRUCTIONS();
	}
	return !wrong;
}

static int time_case(void *ctx, size_t idx, double *cost)
{
	struct replay *r = ctx;
	volatile char *shift = alloca(r->stack_shift); /* the counter lives on the stack */
	bool apart = r->keeps_runs_apart && !r->cases[idx].plan->head.no_fence;
	long preemptions = sampler__preemptions();
	unsigned long long start;
	bool proved;

	*shift = 0;
	proved = run(&r->cases[idx], WARM_UP, apart);
	start = clock__now();
	proved &= run(&r->cases[idx], REPEAT, apart);
	*cost = (double)(clock__now() - start) / REPEAT;
	if (!proved)
		return -EBADMSG;
	return sampler__preemptions() == preemptions ? 0 : -EAGAIN;
}

/* Returns the address space that the plans need. */
static size_t read_plans(struct replay *r)
{
	size_t size = 0, i, j;

	r->plans = calloc(r->nr_plans, sizeof(*r->plans));
	for (i = 0; i < r->nr_plans; i++) {
		if (!r->plans || plan__read(&r->plans[i], stdin))
			quit(EXIT_CANNOT_SET_UP, "the runner could not read its input");
		size += r->plans[i].text_size + r->plans[i].data_size;
		text_of(r, &r->plans[i])->size += r->plans[i].text_size;
		r->arenas[DATA].size += r->plans[i].data_size;
		r->cases = reallocarray(r->cases, r->nr_cases + r->plans[i].head.nr_entries,
					sizeof(*r->cases));
		if (!r->cases)
			quit(EXIT_CANNOT_SET_UP, strerror(ENOMEM));
		for (j = 0; j < r->plans[i].head.nr_entries; j++)
			r->cases[r->nr_cases++] = (struct replay_case){ &r->plans[i],
									&r->plans[i].entries[j] };
	}
	return size;
}

static void write_doubles(const double *values, size_t n)
{
	if (write(STDOUT_FILENO, values, n * sizeof(*values)) != (ssize_t)(n * sizeof(*values)))
		_exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	struct replay r = { .arenas = { [SMALL_TEXT] = { .is_code = true },
					[HUGE_TEXT] = { .is_code = true, .huge_pages = true } } };
	struct sampler sampler = { .ctx = &r, .load = load, .batch = time_case, .unload = unload };
	struct reference least;
	struct samples samples;
	size_t idx, size;
	int err;

	if (argc != 7)
		quit(EXIT_CANNOT_SET_UP, "this program is run by \"tailcost replay\"\n");
	if (arch__is_emulated())
		quit(EXIT_CANNOT_SET_UP, "this CPU is emulated, so its time is no cost");
	r.nr_plans = strtoul(argv[3], NULL, 10);
	r.keeps_runs_apart = !strcmp(argv[6], "1");
	size = read_plans(&r);
	sampler.nr_cases = r.nr_cases;
	sampler.plan = (struct sampling){
		.budget = strtod(argv[1], NULL),
		.min_loads = 1,
		.max_loads = MAX_LOADS,
		.rounds = 1,
	};
	sampler.plan.needs_own_core = sampler.plan.budget > 0;
	reference__learn((struct reference){ strtod(argv[4], NULL), strtod(argv[5], NULL) });
	srandom((unsigned int)clock__now());

	if (sandbox__enter(strtoul(argv[2], NULL, 10), size))
		quit(EXIT_CANNOT_SET_UP, "the kernel refuses the seccomp filter or the limits");
	err = sampler__run(&sampler, &samples);
	if (err == -EBADMSG)
		quit(EXIT_FAILURE,
		     "a run gave the wrong result, so it did not get to the last program");
	if (err == -EBUSY)
		quit(EXIT_FAILURE,
		     "other tasks preempted every attempt at a batch, or it is too long");
	if (err)
		quit(EXIT_CANNOT_SET_UP, strerror(-err));

	least = reference__least();
	write_doubles((double[]){ samples.preempted, least.jumps, least.nops }, 3);
	for (idx = 0; idx < r.nr_cases; idx++)
		write_doubles(samples__of(&samples, idx), samples.nr_loads);
	write_doubles(samples.reference, samples.nr_loads);
	_exit(EXIT_SUCCESS);
}
