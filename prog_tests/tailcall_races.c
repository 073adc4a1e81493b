// SPDX-License-Identifier: GPL-2.0
/* Changes slots on one CPU while another runs chains through them. See docs/validation.md. */
#include <sched.h>
#include <test_progs.h>

#include "helpers/chain.h"
#include "helpers/clock.h"
#include "helpers/feature.h"
#include "helpers/finding.h"
#include "helpers/fuzz/fuzz.h"
#include "helpers/prog_run.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "tailcall_races.skel.h"

#define TEST "tailcall_races"
#define RUNNERS_CPU 1	    /* slots are changed on CPU 0 */
#define LEAST_NS 1000000000 /* real CPUs get through many more graphs than emulated ones */
#define MAX_TRIES 10

struct race {
	const char *name, *meanwhile;
	enum fuzz_race_kind kind;
	int least_graphs;
};

static const struct race races[] = {
	{ "slots", "emptied, filled and replaced slots", RACE_SLOTS, 12 },
	{ "loads", "changed slots and loaded programs", RACE_LOADS, 8 },
	{ "closed_arrays", "closed the arrays", RACE_CLOSE, 8 },
};

/*
 * Older kernels do not patch a program until it is in kallsyms, so it misses a change
 * to its slot during its load, now and then. The fix brought this function.
 */
static bool patches_loading_programs(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	bool found = false;
	char line[512];

	while (symbols && !found && fgets(line, sizeof(line), symbols))
		found = strstr(line, " bpf_arch_poke_desc_update\n");
	if (symbols)
		fclose(symbols);
	return found;
}

/* Each race takes the seeds that follow the last one's. */
static void run_race(const struct fuzz_kernel *probed, const struct race *race, __u64 *seed)
{
	struct fuzz_kernel kernel = *probed;
	enum fuzz_race_kind kind = race->kind;
	__u64 end = clock__now() + LEAST_NS;
	static struct fuzz_graph graph;
	struct fuzz_result result;
	char title[128];
	long runs = 0;
	int graphs;

	if (kind == RACE_LOADS && !patches_loading_programs()) {
		summary__note(TEST,
			      "This kernel may miss a change during a load, so none is made.");
		kind = RACE_FREES;
	}
	/*
	 * bpf_throw() finds its frames through kallsyms. A program leaves that as soon as its last
	 * reference goes, while it may still be running. If it then throws, 6.12 warns and crashes.
	 */
	if (kind != RACE_SLOTS)
		kernel.traits[HAS_EXCEPTIONS] = false;
	for (graphs = 0; graphs < race->least_graphs || clock__now() < end; graphs++) {
		fuzz__generate(&kernel, (*seed)++, &graph);
		graph.logs_entries = true;
		runs += fuzz__race(&kernel, &graph, kind, &result);
		if (result.status != FUZZ_AGREED) {
			snprintf(title, sizeof(title), "A run went wrong while another CPU %s.",
				 race->meanwhile);
			fuzz__fail_graph(TEST, race->name, title, NULL, &result);
			return;
		}
	}
	summary__note(TEST, "%ld runs of %d graphs were right while another CPU %s.", runs, graphs,
		      race->meanwhile);
}

static void empty_slot_during_run(struct tailcall_races *skel)
{
	__u32 key = 0;

	while (!skel->bss->running)
		usleep(100);
	skel->bss->emptying = 1;
	bpf_map_delete_elem(bpf_map__fd(skel->maps.slots), &key);
	skel->bss->emptied = 1;
}

/* Make one long run on this CPU, and have a child empty its slot from the other. */
static bool linger(struct tailcall_races *skel)
{
	struct packet packet = packet__build(ordinary_flow);
	pid_t changer;
	long result;

	memset(skel->bss, 0, sizeof(*skel->bss));
	if (!ASSERT_OK(chain__set_slot(skel->maps.slots, 0, skel->progs.target), "fill"))
		return false;
	/* The child must start on its own CPU, since the run does not give up the other. */
	fuzz__move_to_cpu(0);
	changer = fork();
	if (!changer) {
		empty_slot_during_run(skel);
		_exit(0);
	}
	fuzz__move_to_cpu(RUNNERS_CPU);
	if (!ASSERT_GT(changer, 0, "fork"))
		return false;
	result = prog_run__once(bpf_program__fd(skel->progs.linger), &packet);
	skel->bss->running = 1;
	waitpid(changer, NULL, 0);
	return ASSERT_GE(result, 0, "run");
}

/*
 * A run that has passed a direct site's bypass has unwound its frame, and must still
 * find the jump. So the kernel waits for it before it takes the jump away. That window
 * is too short for a race to hit, but the wait can be seen.
 */
static void check_grace_period(void)
{
	const char *waits = "waits for the runs in progress", *hurries = "returns at once";
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct tailcall_races *skel = tailcall_races__open_and_load();
	int tries = 0;

	libbpf_set_print(print);
	if (!skel) {
		summary__skip(TEST "/grace_period",
			      "it needs bpf_loop(), which came in Linux 5.17");
		return;
	}
	/* A child that was held up until the run had ended shows nothing either way. */
	while (!skel->bss->overlapped)
		if (!ASSERT_LT(tries++, MAX_TRIES, "tries") || !linger(skel))
			goto out;
	finding__behaviour(TEST, "emptying a slot with a direct site",
			   skel->bss->outlasted ? hurries : waits, waits);
out:
	tailcall_races__destroy(skel);
}

static void run_races(struct fuzz_kernel *kernel, __u64 seed)
{
	bool known = fuzz__probe(kernel);
	size_t i;

	fuzz__announce("done");
	/* Hooks keep programs out of slots, and blinding is one switch for both CPUs. */
	kernel->traits[HAS_TRACERS] = kernel->traits[HAS_FREPLACE] = false;
	kernel->traits[HAS_BLINDING] = false;
	for (i = 0; known && i < ARRAY_SIZE(races); i++)
		if (test__start_subtest(races[i].name))
			run_race(kernel, &races[i], &seed);
	if (test__start_subtest("grace_period"))
		check_grace_period();
}

void serial_test_tailcall_races(void)
{
	struct fuzz_kernel kernel;
	struct settings settings;
	const char *problem;
	cpu_set_t allowed;

	if (!feature__require(FEATURE_DISPOSABLE, TEST) || !settings__load(&settings))
		return;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) || fuzz__move_to_cpu(RUNNERS_CPU)) {
		summary__skip(TEST, "it needs two CPUs, and a kernel with CONFIG_SMP");
		return;
	}
	fuzz_kernel__open(&kernel);
	problem = fuzz__why_unsupported(&kernel);
	if (problem)
		summary__skip(TEST, "%s", problem);
	else
		run_races(&kernel, settings.seed);
	fuzz_kernel__close(&kernel);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}
