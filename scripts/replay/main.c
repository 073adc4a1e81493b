// SPDX-License-Identifier: GPL-2.0
/*
 * replay BUDGET CPU_LIMIT NR_CHAINS LENGTH... < chains > samples
 *
 * Times captured JIT output in user space, for "tailcost replay". The output is
 * an array of doubles: nanoseconds by chain, length and load. A budget of 0 asks
 * for one short trial.
 */
#include <alloca.h>
#include <cpuid.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "chain.h"
#include "helpers/sampler.h"
#include "sandbox.h"

#define EXIT_CANNOT_SET_UP 3
#define LAST_POSITION (NR_PROGS - 1)
#define WARM_UP 100
#define REPEAT 200
#define MIN_LOADS 20
#define MAX_LOADS 2000

struct replay {
	struct chain *chains;
	struct placement *placements;
	size_t nr_chains;
	unsigned long lengths[NR_PROGS];
	size_t nr_lengths;
	size_t stack_shift;
};

static void __attribute__((noreturn)) quit(int status, const char *message)
{
	(void)!write(STDERR_FILENO, message, strlen(message));
	_exit(status);
}

static void unload(void *ctx)
{
	struct replay *r = ctx;
	size_t i;

	for (i = 0; i < r->nr_chains; i++)
		placement__destroy(&r->placements[i]);
}

static int load(void *ctx)
{
	struct replay *r = ctx;
	int err = 0;
	size_t i;

	r->stack_shift = 16 + (size_t)random() % 4096;
	for (i = 0; i < r->nr_chains && !err; i++)
		err = placement__create(&r->placements[i], &r->chains[i]);
	if (err)
		unload(r);
	return err;
}

/* True if every run got to the last program. */
static bool __attribute__((noinline)) run(const void *entry, void *ctx, unsigned int repeat)
{
	uint32_t (*prog)(void *ctx) = entry;
	uint32_t wrong = 0;

	while (repeat--) {
		wrong |= prog(ctx) ^ LAST_POSITION;
		/* The kernel's loop is long. In this one, the CPU would overlap two runs. */
		__builtin_ia32_lfence();
	}
	return !wrong;
}

static int time_case(void *ctx, size_t idx, double *cost)
{
	struct replay *r = ctx;
	const struct placement *p = &r->placements[idx / r->nr_lengths];
	const void *entry = p->entries[LAST_POSITION - r->lengths[idx % r->nr_lengths]];
	volatile char *shift = alloca(r->stack_shift); /* the counter lives on the stack */
	unsigned long long start;
	bool proved;

	*shift = 0;
	proved = run(entry, p->ctx, WARM_UP);
	start = sampler__now();
	proved &= run(entry, p->ctx, REPEAT);
	*cost = (double)(sampler__now() - start) / REPEAT;
	return proved ? 0 : -EBADMSG;
}

static bool cpu_is_emulated(void)
{
	unsigned int eax, name[3];

	__cpuid(0x40000000, eax, name[0], name[1], name[2]);
	return !memcmp(name, "TCGTCGTCGTCG", sizeof(name));
}

static void read_request(struct replay *r, char **lengths)
{
	for (; *lengths && r->nr_lengths < NR_PROGS; lengths++)
		r->lengths[r->nr_lengths++] = strtoul(*lengths, NULL, 10) % NR_PROGS;
	r->chains = calloc(r->nr_chains, sizeof(*r->chains));
	r->placements = calloc(r->nr_chains, sizeof(*r->placements));
	if (!r->chains || !r->placements ||
	    fread(r->chains, sizeof(*r->chains), r->nr_chains, stdin) != r->nr_chains)
		quit(EXIT_CANNOT_SET_UP, "the runner could not read its input");
}

int main(int argc, char **argv)
{
	struct replay r = {};
	struct sampler sampler = { .ctx = &r, .load = load, .batch = time_case, .unload = unload };
	struct samples samples;
	size_t idx, size;
	double budget;
	int err;

	if (argc < 5)
		quit(EXIT_CANNOT_SET_UP, "this program is run by \"tailcost replay\"\n");
	if (cpu_is_emulated())
		quit(EXIT_CANNOT_SET_UP, "this CPU is emulated, so its time is no cost");
	budget = strtod(argv[1], NULL);
	r.nr_chains = strtoul(argv[3], NULL, 10);
	read_request(&r, argv + 4);
	sampler.nr_cases = r.nr_chains * r.nr_lengths;
	sampler.plan = (struct sampling){
		.budget = budget,
		.min_loads = budget > 0 ? MIN_LOADS : 1,
		.max_loads = budget > 0 ? MAX_LOADS : 1,
		.rounds = 1,
	};
	srandom((unsigned int)sampler__now());

	if (sandbox__enter(strtoul(argv[2], NULL, 10)))
		quit(EXIT_CANNOT_SET_UP, "the kernel refuses the seccomp filter or the limits");
	err = sampler__run(&sampler, &samples);
	if (err == -EBADMSG)
		quit(EXIT_FAILURE, "a run did not get to the last program");
	if (err)
		quit(EXIT_CANNOT_SET_UP, strerror(-err));

	size = samples.nr_loads * sizeof(double);
	for (idx = 0; idx < sampler.nr_cases; idx++)
		if (write(STDOUT_FILENO, samples__of(&samples, idx), size) != (ssize_t)size)
			_exit(EXIT_FAILURE);
	_exit(EXIT_SUCCESS);
}
