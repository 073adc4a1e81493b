// SPDX-License-Identifier: GPL-2.0
/*
 * Benchmark 1 of Joly and Serman, "Evaluation of tail call costs in eBPF" (2020):
 * rulesets joined by tail calls, beside the same rulesets merged into one program.
 */
#include <test_progs.h>

#include "helpers/capture.h"
#include "helpers/jit.h"
#include "helpers/prog_run.h"
#include "helpers/rules.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "progs/tailcall_rules.h"
#include "tailcall_cost_merged.skel.h"

#define TEST "tailcall_cost_merged"

/* A chain's program sets up a call (three or four instructions) and has its own exits. */
#define MAX_INSNS_PER_CALL 12

struct form {
	const char *label;
	const char *prog; /* a program's name, or a chain's stem */
	const char *slots;
	int first_rule, nr_rules;
};

/* Two forms that take turns: their difference, over the divisor, is the named figure. */
static const struct experiment {
	const char *subtest;
	struct form forms[3];
	const char *difference;
	unsigned int divisor;
} experiments[] = {
	{ "one_rule",
	  { { "source", "rule_source", NULL, RULE_SOURCE, 1 },
	    { "udp", "rule_udp", NULL, RULE_UDP, 1 },
	    { "tcp", "rule_tcp", NULL, RULE_TCP, 1 } } },
	{ "20x1",
	  { { "chain", "chain_20x1", "slots_20x1", 0, 20 },
	    { "merged", "merged_20x1", NULL, 0, 20 } },
	  "per_call",
	  19 },
	{ "1x300",
	  { { "merged", "merged_1x300", NULL, 0, 300 },
	    { "first_rule", "rule_source", NULL, 0, 1 } },
	  "per_rule",
	  299 },
	{ "2x300",
	  { { "chain", "chain_2x300", "slots_2x300", 0, 600 },
	    { "merged", "merged_2x300", NULL, 0, 600 } },
	  "per_call",
	  1 },
};

struct merged_test {
	const struct experiment *experiment;
	size_t nr_forms;
	char label[32];
	struct packet packet;
	struct capture *capture; /* takes the packet's place, if there is one */
	struct tailcall_cost_merged *skel;
	struct chain loaded[3]; /* one program is a chain without calls */
	bool verified;
	const char *jump;
};

static int select_form(struct bpf_object *obj, const struct form *form, struct chain *chain)
{
	if (form->slots)
		return chain__select(chain, obj, form->prog);
	*chain = (struct chain){ { bpf_object__find_program_by_name(obj, form->prog) }, 1 };
	return chain->progs[0] ? bpf_program__set_autoload(chain->progs[0], true) : -ENOENT;
}

/* After verification, which removes any code that it finds dead. */
static long count_insns(const struct chain *chain)
{
	struct bpf_prog_info info;
	__u32 len = sizeof(info);
	long total = 0;
	unsigned int i;

	for (i = 0; i < chain->nr_progs; i++) {
		memset(&info, 0, sizeof(info));
		if (!ASSERT_OK(bpf_obj_get_info_by_fd(chain__fd(chain, i), &info, &len),
			       "prog_info"))
			return -1;
		total += (long)(info.xlated_prog_len / sizeof(struct bpf_insn));
	}
	return total;
}

static bool verify(struct merged_test *t)
{
	const struct experiment *e = t->experiment;
	long chained, merged;
	enum jump jump;
	size_t i;

	for (i = 0; i < t->nr_forms; i++)
		if (!rules__verify(chain__fd(&t->loaded[i], 0), e->forms[i].prog,
				   e->forms[i].first_rule, e->forms[i].nr_rules))
			return false;
	if (!e->forms[0].slots)
		return true;

	if (!ASSERT_OK(jit__jump(&t->loaded[0], &jump), "jump"))
		return false;
	t->jump = jump__name(jump);
	chained = count_insns(&t->loaded[0]);
	merged = count_insns(&t->loaded[1]);
	printf("%ld BPF instructions chained, %ld merged\n", chained, merged);
	return ASSERT_LE(labs(chained - merged),
			 (long)e->divisor * MAX_INSNS_PER_CALL + merged / 100,
			 "comparable instruction counts");
}

static void unload(void *ctx)
{
	struct merged_test *t = ctx;

	tailcall_cost_merged__destroy(t->skel);
}

static int load(void *ctx)
{
	struct merged_test *t = ctx;
	const struct form *forms = t->experiment->forms;
	int err = 0;
	size_t i;

	t->skel = tailcall_cost_merged__open();
	if (!t->skel)
		return -errno;
	for (i = 0; i < t->nr_forms && !err; i++)
		err = select_form(t->skel->obj, &forms[i], &t->loaded[i]);
	err = err ?: tailcall_cost_merged__load(t->skel);
	if (!err && forms[0].slots)
		err = chain__link(&t->loaded[0],
				  bpf_object__find_map_by_name(t->skel->obj, forms[0].slots));
	if (!err && !t->verified) {
		t->verified = verify(t);
		err = t->verified ? 0 : -EBADMSG;
	}
	if (err)
		unload(t);
	return err;
}

/* The packet passes every rule, so each run does all the work. */
static int time_form(void *ctx, size_t idx, double *cost)
{
	struct merged_test *t = ctx;
	struct prog_run run = {
		.fd = chain__fd(&t->loaded[idx], 0),
		.xdp = true,
		.packet = &t->packet,
		.expect = XDP_PASS,
		.weight = t->experiment->forms[idx].nr_rules + 15 * t->loaded[idx].nr_progs,
	};

	if (!t->capture)
		return prog_run__batch(&run, cost);
	run.packet = t->capture->frames;
	return prog_run__each(&run, t->capture->nr_frames, cost);
}

static struct figure figure_of(const struct merged_test *t)
{
	struct figure figure = prog_run__figure(TEST, true);

	/* A mean over single runs is finer than a nanosecond, and never an exact count. */
	if (t->capture) {
		figure.unit = "ns";
		figure.resolution = 0;
	}
	return figure;
}

static void report(const struct merged_test *t, const struct samples *samples)
{
	struct figure figure = figure_of(t);
	const struct experiment *e = t->experiment;
	char name[48];
	size_t i;

	figure.name = name;
	for (i = 0; i < t->nr_forms; i++) {
		snprintf(name, sizeof(name), "%s/%s", t->label, e->forms[i].label);
		figure.jump = e->forms[i].slots ? t->jump : NULL;
		figure.headline = e->forms[i].nr_rules > 1;
		figure__report_case(figure, samples, i);
	}
	if (!e->difference)
		return;
	snprintf(name, sizeof(name), "%s/%s", t->label, e->difference);
	figure.jump = t->jump;
	figure.headline = true;
	figure__report_delta(figure, samples, 0, 1, e->divisor);
}

static void measure(struct merged_test *t, double budget)
{
	struct sampler sampler = {
		.plan = prog_run__plan(budget),
		.nr_cases = t->nr_forms,
		.ctx = t,
		.load = load,
		.batch = time_form,
		.unload = unload,
	};
	struct samples samples;

	if (!prog_run__sample(&sampler, &samples))
		return;
	report(t, &samples);
	samples__free(&samples);
}

static void run_experiment(const struct experiment *e, double budget)
{
	struct merged_test t = {
		.experiment = e,
		.nr_forms = e->forms[2].prog ? 3 : 2,
		.packet = packet__build(ordinary_flow),
	};

	snprintf(t.label, sizeof(t.label), "%s", e->subtest);
	measure(&t, budget);
}

static bool choose_packets(struct merged_test *t)
{
	struct figure figure = figure_of(t);
	int err = load(t);

	if (!err) {
		err = capture__keep_passing(t->capture, chain__fd(&t->loaded[0], 0));
		unload(t);
	}
	if (!ASSERT_OK(err, "choose packets"))
		return false;
	figure__heading(&figure);
	capture__describe(t->capture, TEST, t->label);
	if (!t->capture->nr_frames)
		summary__skip(TEST "/packets", "%s holds no packet that can be timed%s",
			      t->capture->name,
			      *t->capture->link_type ? ": capture on one Ethernet interface" : "");
	return t->capture->nr_frames;
}

static void run_on_capture(const struct experiment *e, const char *frames, double budget)
{
	struct merged_test t = { .experiment = e, .nr_forms = 2, .capture = capture__open(frames) };

	if (!ASSERT_OK_PTR(t.capture, "$" SETTING_FRAMES))
		return;
	snprintf(t.label, sizeof(t.label), "pcap_%06x/%s", t.capture->id >> 8, e->subtest);
	if (choose_packets(&t))
		measure(&t, budget);
	capture__close(t.capture);
}

void serial_test_tailcall_cost_merged(void)
{
	const size_t n = ARRAY_SIZE(experiments);
	struct settings settings;
	const char *problem = settings__read(&settings);
	const char *frames = getenv(SETTING_FRAMES);
	char name[32];
	size_t i;

	if (problem) {
		PRINT_FAIL("%s\n", problem);
		return;
	}
	for (i = 0; i < n; i++)
		if (test__start_subtest(experiments[i].subtest))
			run_experiment(&experiments[i], settings.budget / (double)n);
	for (i = 0; i < n && frames; i++) {
		snprintf(name, sizeof(name), "packets/%s", experiments[i].subtest);
		if (experiments[i].forms[0].slots && test__start_subtest(name))
			run_on_capture(&experiments[i], frames, settings.budget / (double)n);
	}
}
