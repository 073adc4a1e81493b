// SPDX-License-Identifier: GPL-2.0
/*
 * The distribution of single runs of a chain. BPF_PROG_TEST_RUN gives only a
 * mean, and the deviation of means says nothing about it (Chaignon, 2021).
 */
#include <test_progs.h>

#include "helpers/experiment.h"
#include "helpers/jit.h"
#include "helpers/machine.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "progs/tailcall_spread.h"
#include "tailcall_cost.skel.h"
#include "tailcall_spread.skel.h"

#define TEST "tailcall_spread"
#define MAX_LOADS 500
#define WARM_UP_RUNS 100
#define STEP_READINGS 8192

static const unsigned int lengths[] = { 1, 4, 16, 33 };

enum statistic {
	STAT_MEDIAN,
	STAT_P90,
	STAT_P99,
	STAT_STDDEV,
	STAT_MEAN,
	NR_STATS
};

static const char *const statistic_names[] = { "median", "p90", "p99", "stddev", "mean" };

/* One program's runs: the statistics of one batch for each load, and every run in a histogram. */
struct series {
	struct case_id id; /* its metric is what the statistics are of, if not of a whole run */
	char name[CASE_NAME_LEN], prog[32];
	unsigned int length;
	double stats[NR_STATS][MAX_LOADS];
	struct histogram histogram;
	double typical[NR_STATS]; /* the median over loads */
};

struct spread_test {
	const char *key; /* NULL where no chain is needed */
	const char *jump;
	double clock_step;
	struct tailcall_cost *hops;
	struct experiment e; /* its object is tailcall_spread, and each series is an entry */
	size_t nr_series;
	struct series series[1 + ARRAY_SIZE(lengths)];
};

/*
 * Find the step in which the clock moves, which is 10 ns on some CPUs. Programs read
 * the same clock as we do. Returns 0 for one that stands still between timer ticks.
 */
static double measure_clock_step(void)
{
	static double took[STEP_READINGS];
	unsigned long long start;
	unsigned int i, spin;

	for (i = 0; i < STEP_READINGS; i++) {
		start = clock__now();
		for (spin = 0; spin < i / 4; spin++)
			asm volatile("");
		took[i] = (double)(clock__now() - start);
	}
	stats__sort(took, STEP_READINGS);
	if (!took[STEP_READINGS / 2])
		return 0;
	return distribution__step(took + STEP_READINGS / 16, STEP_READINGS / 2);
}

static struct bpf_program *program_of(const struct spread_test *t, size_t idx)
{
	return bpf_object__find_program_by_name(t->e.obj, t->series[idx].prog);
}

/* Check that, with the slots filled up to this one, each run that enters the chain ends there. */
static int prove_depth(const struct spread_test *t, unsigned int slot)
{
	long reached, expected;
	size_t i;

	for (i = 0; i < t->nr_series; i++) {
		if (!t->series[i].length)
			continue;
		expected = slot + t->series[i].length > MAX_TAIL_CALLS ? slot : 0;
		reached = prog_run__once(bpf_program__fd(program_of(t, i)), &t->e.packet);
		if (reached != expected) {
			printf("broken chain: %s reached program %ld, not %ld\n", t->series[i].name,
			       reached, expected);
			return -EBADMSG;
		}
	}
	return 0;
}

static int link_chain(struct spread_test *t, struct chain *chain)
{
	unsigned int slot;
	enum jump jump;
	int err = 0;

	chain->progs[0] = program_of(t, t->nr_series - 1);
	chain->progs[MAX_TAIL_CALLS] = bpf_object__find_program_by_name(t->e.obj, "stop");
	for (slot = 1; slot <= MAX_TAIL_CALLS && !err; slot++)
		err = chain__set_slot(t->hops->maps.slots, slot, chain->progs[slot]) ?:
			      prove_depth(t, slot);
	if (err || t->jump)
		return err;
	err = jit__jump(chain, &jump);
	t->jump = jump__name(jump);
	return err;
}

static int load_with_chain(struct spread_test *t)
{
	struct chain chain;
	char stem[32];
	size_t i;
	int err;

	t->hops = tailcall_cost__open();
	if (!t->hops)
		return -errno;
	snprintf(stem, sizeof(stem), "tc_%s", t->key);
	err = chain__select(&chain, t->hops->obj, stem);
	err = err ?: tailcall_cost__load(t->hops);
	err = err   ?:
		      bpf_map__reuse_fd(bpf_object__find_map_by_name(t->e.obj, "slots"),
					bpf_map__fd(t->hops->maps.slots));
	for (i = 0; i < t->nr_series && !err; i++)
		err = bpf_program__set_autoload(program_of(t, i), true);
	err = err ?: bpf_object__load(t->e.obj);
	return err ?: link_chain(t, &chain);
}

static int load(struct experiment *e, struct bpf_object *obj)
{
	struct spread_test *t = e->ctx;

	return t->key ? load_with_chain(t) : bpf_object__load(obj);
}

static void unload(struct experiment *e)
{
	struct spread_test *t = e->ctx;

	tailcall_cost__destroy(t->hops);
	t->hops = NULL;
}

static void keep_batch(struct series *s, size_t nth_load, const struct spread_log *log)
{
	double ns[SPREAD_RUNS];
	size_t i;

	for (i = 0; i < SPREAD_RUNS; i++) {
		ns[i] = log->ns[i];
		histogram__add(&s->histogram, log->ns[i], 1);
	}
	stats__sort(ns, SPREAD_RUNS);
	s->stats[STAT_MEDIAN][nth_load] = stats__quantile(ns, SPREAD_RUNS, 0.5);
	s->stats[STAT_P90][nth_load] = stats__quantile(ns, SPREAD_RUNS, 0.9);
	s->stats[STAT_P99][nth_load] = stats__quantile(ns, SPREAD_RUNS, 0.99);
	s->stats[STAT_STDDEV][nth_load] = distribution__stddev(ns, SPREAD_RUNS);
	s->stats[STAT_MEAN][nth_load] = distribution__mean(ns, SPREAD_RUNS);
}

/* The log wraps, so the runs that warm the caches are overwritten. */
static int time_runs(struct experiment *e, size_t idx, struct prog_run *run, double *mean)
{
	int map = bpf_object__find_map_fd_by_name(e->obj, "times"), zero = 0, err;
	struct spread_test *t = e->ctx;
	struct spread_log log = {};

	run->fd = bpf_program__fd(program_of(t, idx));
	run->expect = MAX_TAIL_CALLS;
	err = bpf_map_update_elem(map, &zero, &log, BPF_ANY);
	err = err ?: prog_run__repeat(run, WARM_UP_RUNS + SPREAD_RUNS);
	err = err ?: bpf_map_lookup_elem(map, &zero, &log);
	if (err)
		return err;
	if (log.runs != WARM_UP_RUNS + SPREAD_RUNS) {
		printf("only %llu runs reached the end of the chain\n",
		       (unsigned long long)log.runs);
		return -EBADMSG;
	}
	keep_batch(&t->series[idx], t->e.nr_loads, &log);
	*mean = t->series[idx].stats[STAT_MEAN][t->e.nr_loads];
	return 0;
}

static struct figure figure_of(struct case_id id)
{
	return (struct figure){
		.test = TEST, .id = id, .prog_type = "tc", .unit = "ns", .tabulated = true
	};
}

static void report_series(const struct spread_test *t, struct series *s, unsigned int dropped)
{
	struct figure figure = figure_of(s->id);
	double of_means = distribution__stddev(s->stats[STAT_MEAN], t->e.nr_loads);
	enum statistic stat;
	char metric[64];

	figure.jump = s->length ? t->jump : NULL;
	figure.dropped = dropped;
	figure__report_histogram(figure, &s->histogram);
	figure.id.metric = metric;
	for (stat = 0; stat < NR_STATS; stat++) {
		snprintf(metric, sizeof(metric), "%s%s", s->id.metric ? "clock/" : "",
			 statistic_names[stat]);
		figure.resolution = stat <= STAT_P99 ? t->clock_step : 0;
		figure.headline = s->length == MAX_TAIL_CALLS &&
				  (stat == STAT_MEDIAN || stat == STAT_P99);
		figure__report(figure, s->stats[stat], t->e.nr_loads);
		stats__sort(s->stats[stat], t->e.nr_loads);
		s->typical[stat] = stats__quantile(s->stats[stat], t->e.nr_loads, 0.5);
	}
	if (figure__source(&figure))
		summary__line("  %-15s %-11s %7.0f %7.0f %7.0f %8.1f %8.1f %11.1f %5zu", s->name,
			      figure.jump ?: "", s->typical[STAT_MEDIAN], s->typical[STAT_P90],
			      s->typical[STAT_P99], s->typical[STAT_STDDEV], s->typical[STAT_MEAN],
			      of_means, t->e.nr_loads);
}

static bool measure(struct spread_test *t, double budget)
{
	bool ok;
	size_t i;

	t->e = (struct experiment){
		.test = TEST,
		.packet = packet__build(ordinary_flow),
		.nr_entries = t->nr_series,
		.max_loads = MAX_LOADS,
		.elf_bytes = tailcall_spread__elf_bytes,
		.load = load,
		.unload = unload,
		.batch = time_runs,
		.ctx = t,
	};
	ok = experiment__sample(&t->e, budget);
	for (i = 0; ok && i < t->nr_series; i++)
		report_series(t, &t->series[i], t->e.samples.dropped[i]);
	experiment__end(&t->e);
	return ok;
}

static void add_series(struct spread_test *t, struct case_id id, const char *prog)
{
	struct series *s = &t->series[t->nr_series++];

	s->id = id;
	case__name(&id, s->name);
	snprintf(s->prog, sizeof(s->prog), "%s", prog);
	s->length = id.length;
	s->histogram.precision = HISTOGRAM_MAX_PRECISION;
}

static void reset(struct spread_test *t, const char *key)
{
	*t = (struct spread_test){ .key = key, .clock_step = t->clock_step };
}

static bool introduce_clock(struct spread_test *t)
{
	struct figure step = figure_of((struct case_id){ .variant = "clock", .metric = "step" });

	t->clock_step = measure_clock_step();
	if (!t->clock_step) {
		summary__skip(TEST, "the kernel's clock source is too coarse to time a single run");
		return false;
	}
	figure__report(step, &t->clock_step, 1);
	figure__heading(&step);
	if (figure__source(&step)) {
		summary__note(
			TEST,
			"Single runs in ns. All include the clock's own cost and spread (KEY/clock).");
		summary__note(TEST, "The clock moves in steps of %.0f ns.", t->clock_step);
		summary__line("  %-27s %7s %7s %7s %8s %8s %11s %5s", "", "median", "p90", "p99",
			      "stddev", "mean", "sd of means", "n");
	}
	return true;
}

static void measure_chain(struct spread_test *t, const char *key, double budget)
{
	struct case_id id = { .key = key, .has_length = true };
	char prog[32];
	size_t i;

	reset(t, key);
	add_series(t, (struct case_id){ .key = key, .metric = "clock" }, "clock_alone");
	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		id.length = lengths[i];
		snprintf(prog, sizeof(prog), "start_%s_%u", key, lengths[i]);
		add_series(t, id, prog);
	}
	measure(t, budget);
}

/* Check that p99 shows a planted tail: one run in 50 reads the clock 65 times as often. */
static void check_known_tail(struct spread_test *t, double budget)
{
	const double *typical = t->series[0].typical;

	reset(t, NULL);
	add_series(t, (struct case_id){ .variant = "slow_1_in_50" }, "seldom_slow");
	if (!measure(t, budget))
		return;
	ASSERT_TRUE(typical[STAT_P99] > 8 * typical[STAT_P90],
		    "p99 shows the slow runs, p90 does not");
	if (machine__clock() != CLOCK_KIND_EMULATED)
		ASSERT_TRUE(typical[STAT_P99] > 4 * typical[STAT_MEAN], "the mean hides them");
}

static bool start_subtest(struct spread_test *t, const char *name)
{
	return test__start_subtest(name) && (t->clock_step || introduce_clock(t));
}

void serial_test_tailcall_spread(void)
{
	static struct spread_test t;
	struct settings settings;

	if (!settings__load(&settings))
		return;
	if (start_subtest(&t, "static"))
		measure_chain(&t, "static", settings.budget * 0.45);
	if (start_subtest(&t, "dynamic"))
		measure_chain(&t, "dynamic", settings.budget * 0.45);
	if (start_subtest(&t, "slow_1_in_50"))
		check_known_tail(&t, settings.budget * 0.1);
}
