// SPDX-License-Identifier: GPL-2.0
/*
 * Benchmark 1 of Joly and Serman, "Evaluation of tail call costs in eBPF" (2020):
 * rulesets joined by tail calls, beside the same rulesets merged into one program.
 */
#include <test_progs.h>

#include "helpers/capture.h"
#include "helpers/chain.h"
#include "helpers/experiment.h"
#include "helpers/rules.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "progs/tailcall_rules.h"
#include "tailcall_cost_merged.skel.h"

#define TEST "tailcall_cost_merged"
#define MAX_FORMS 3
#define LOADS_PER_ENTRY 16
#define LONG_RULESET 300 /* rules, in a form that some placements make far slower */

/* A chain's program sets up a call (three or four instructions) and has its own exits. */
#define MAX_INSNS_PER_CALL 12

struct form {
	const char *label;
	const char *prog; /* a program's name, or a chain's stem */
	const char *slots;
	int first_rule, nr_rules;
};

/* The forms of a ruleset are timed in turn. Its metric is (first form - second form) / divisor. */
static const struct ruleset {
	const char *name;
	double share;  /* of the budget */
	size_t rounds; /* many where a load is slow, and a batch is noisier than a load */
	struct form forms[MAX_FORMS];
	const char *metric;
	unsigned int divisor;
} rulesets[] = {
	{ "one_rule",
	  0.03,
	  1,
	  { { "source", "rule_source", NULL, RULE_SOURCE, 1 },
	    { "udp", "rule_udp", NULL, RULE_UDP, 1 },
	    { "tcp", "rule_tcp", NULL, RULE_TCP, 1 } } },
	{ "20x1",
	  0.7,
	  3,
	  { { "chain", "chain_20x1", "slots_20x1", 0, 20 },
	    { "merged", "merged_20x1", NULL, 0, 20 } },
	  "per_call",
	  19 },
	{ "1x300",
	  0.05,
	  15,
	  { { "merged", "merged_1x300", NULL, 0, 300 },
	    { "first_rule", "rule_source", NULL, 0, 1 } },
	  "per_rule",
	  299 },
	{ "2x300",
	  0.12,
	  15,
	  { { "chain", "chain_2x300", "slots_2x300", 0, 600 },
	    { "merged", "merged_2x300", NULL, 0, 600 } },
	  "per_call",
	  1 },
};

struct merged_test {
	const struct ruleset *ruleset;
	char variants[MAX_FORMS][CASE_NAME_LEN];
	struct capture *capture;	/* takes the packet's place, if there is one */
	struct chain loaded[MAX_FORMS]; /* one program is a chain without calls */
	bool verified;
	/* A long chain's array and the entries, which outlast the load that made them. */
	int kept_slots, kept_entries[MAX_FORMS];
	unsigned int nr_loads;
};

static int select_form(struct bpf_object *obj, const struct form *form, struct chain *chain)
{
	if (form->slots)
		return chain__select(chain, obj, form->prog);
	*chain = (struct chain){ { bpf_object__find_program_by_name(obj, form->prog) }, 1 };
	return chain->progs[0] ? bpf_program__set_autoload(chain->progs[0], true) : -ENOENT;
}

/* Count a chain's instructions as the verifier left them, without the code that it found dead. */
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

static bool verify(const struct experiment *e)
{
	const struct merged_test *t = e->ctx;
	const struct form *forms = t->ruleset->forms;
	long chained, merged;
	size_t i;

	for (i = 0; i < e->nr_entries; i++)
		if (!rules__verify(e->entries[i].fd, forms[i].prog, forms[i].first_rule,
				   forms[i].nr_rules))
			return false;
	if (!forms[0].slots)
		return true;

	chained = count_insns(&t->loaded[0]);
	merged = count_insns(&t->loaded[1]);
	printf("%ld BPF instructions chained, %ld merged\n", chained, merged);
	return ASSERT_LE(labs(chained - merged),
			 (long)t->ruleset->divisor * MAX_INSNS_PER_CALL + merged / 100,
			 "comparable instruction counts");
}

static int load_whole(struct experiment *e, struct bpf_object *obj)
{
	struct merged_test *t = e->ctx;
	const struct form *forms = t->ruleset->forms;
	size_t i;
	int err;

	for (i = 0; i < e->nr_entries; i++) {
		err = select_form(obj, &forms[i], &t->loaded[i]);
		if (err)
			return err;
	}
	err = bpf_object__load(obj);
	if (!err && forms[0].slots)
		err = chain__link(&t->loaded[0], bpf_object__find_map_by_name(obj, forms[0].slots));
	if (err)
		return err;
	for (i = 0; i < e->nr_entries; i++) {
		e->entries[i].fd = chain__fd(&t->loaded[i], 0);
		e->entries[i].weight = forms[i].nr_rules + 15 * t->loaded[i].nr_progs;
	}
	if (!t->verified)
		t->verified = verify(e);
	return t->verified ? 0 : -EBADMSG;
}

/* Close the array and the entries that keep_entries() held open. That empties the array. */
static void drop_kept(struct experiment *e)
{
	struct merged_test *t = e->ctx;
	size_t i;

	if (!t->nr_loads)
		return;
	close(t->kept_slots);
	for (i = 0; i < e->nr_entries; i++)
		close(t->kept_entries[i]);
	t->nr_loads = 0;
}

static void keep_entries(struct experiment *e, struct bpf_object *obj)
{
	struct merged_test *t = e->ctx;
	size_t i;

	t->kept_slots = dup(bpf_object__find_map_fd_by_name(obj, t->ruleset->forms[0].slots));
	for (i = 0; i < e->nr_entries; i++)
		e->entries[i].fd = t->kept_entries[i] = dup(e->entries[i].fd);
	t->nr_loads = 1;
}

static int load_rest_of_chain(struct merged_test *t, struct bpf_object *obj)
{
	struct bpf_map *slots = bpf_object__find_map_by_name(obj, t->ruleset->forms[0].slots);
	struct chain *chain = &t->loaded[0];
	int err;

	t->nr_loads++;
	err = chain__select(chain, obj, t->ruleset->forms[0].prog);
	if (err)
		return err;
	bpf_program__set_autoload(chain->progs[0], false);
	err = bpf_map__reuse_fd(slots, t->kept_slots);
	if (err)
		return err;
	err = bpf_object__load(obj);
	if (err)
		return err;
	return chain__link(chain, slots);
}

/*
 * A long chain's time depends on where its programs land, so it needs hundreds of
 * loads. But a new entry must be attached, which waits for RCU. So the entries stay
 * for several loads of the programs behind them.
 */
static int load_forms(struct experiment *e, struct bpf_object *obj)
{
	struct merged_test *t = e->ctx;
	int err;

	if (t->nr_loads % LOADS_PER_ENTRY)
		return load_rest_of_chain(t, obj);
	drop_kept(e);
	err = load_whole(e, obj);
	if (!err && t->loaded[0].nr_progs > 2)
		keep_entries(e, obj);
	return err;
}

/* The packet passes every rule, so each run does all the work. */
static void plan(struct experiment *e, struct merged_test *t, const char *variant)
{
	const struct ruleset *ruleset = t->ruleset;
	size_t i;

	*e = (struct experiment){
		.test = TEST,
		.id.variant = variant,
		.xdp = true,
		.rounds = ruleset->rounds,
		.fast_loads_only = ruleset->forms[0].nr_rules >= LONG_RULESET,
		.packet = packet__build(ordinary_flow),
		.elf_bytes = tailcall_cost_merged__elf_bytes,
		.load = load_forms,
		.ctx = t,
	};
	for (i = 0; i < MAX_FORMS && ruleset->forms[i].prog; i++) {
		snprintf(t->variants[i], CASE_NAME_LEN, "%s/%s", variant, ruleset->forms[i].label);
		e->entries[e->nr_entries++] = (struct entry){
			.id.variant = t->variants[i],
			.headline = ruleset->forms[i].nr_rules > 1,
			.makes_no_call = !ruleset->forms[i].slots,
			.result = XDP_PASS,
		};
	}
	if (ruleset->metric)
		e->deltas[e->nr_deltas++] = (struct delta){
			.id = { .variant = variant, .metric = ruleset->metric },
			.a = 0,
			.b = 1,
			.divisor = ruleset->divisor,
		};
}

static void measure(const struct ruleset *ruleset, double budget)
{
	struct merged_test t = { .ruleset = ruleset };
	struct experiment e;

	plan(&e, &t, ruleset->name);
	experiment__run(&e, budget);
	drop_kept(&e);
}

static int time_capture(struct experiment *e, size_t idx, struct prog_run *run, double *cost)
{
	const struct merged_test *t = e->ctx;

	run->packet = t->capture->frames;
	return prog_run__each(run, t->capture->nr_frames, cost);
}

static bool choose_packets(struct experiment *e, struct capture *capture)
{
	if (!ASSERT_OK(capture__keep_passing(capture, e->entries[0].fd), "choose packets"))
		return false;
	figure__heading(&e->figure);
	capture__describe(capture, TEST, e->id.variant);
	if (!capture->nr_frames)
		summary__skip(TEST "/packets", "%s holds no packet that can be timed%s",
			      capture->name,
			      *capture->link_type ? ": capture on one Ethernet interface" : "");
	return capture->nr_frames;
}

static void measure_on_capture(const struct ruleset *ruleset, const char *frames, double budget)
{
	struct merged_test t = { .ruleset = ruleset, .capture = capture__open(frames) };
	struct experiment e;
	char variant[32];

	if (!ASSERT_OK_PTR(t.capture, "$" SETTING_FRAMES))
		return;
	snprintf(variant, sizeof(variant), "pcap_%06x/%s", t.capture->id >> 8, ruleset->name);
	plan(&e, &t, variant);
	e.batch = time_capture;
	if (!experiment__start(&e))
		goto out;
	/* A mean over single runs is finer than a nanosecond, and never an exact count. */
	e.figure.unit = "ns";
	e.figure.resolution = 0;
	if (choose_packets(&e, t.capture) && experiment__sample(&e, budget))
		experiment__report(&e);
out:
	experiment__end(&e);
	drop_kept(&e);
	capture__close(t.capture);
}

void serial_test_tailcall_cost_merged(void)
{
	const char *frames = getenv(SETTING_FRAMES);
	const struct ruleset *r;
	struct settings settings;
	char name[32];

	if (!settings__load(&settings))
		return;
	for (r = rulesets; r < rulesets + ARRAY_SIZE(rulesets); r++)
		if (test__start_subtest(r->name))
			measure(r, settings.budget * r->share);
	for (r = rulesets; r < rulesets + ARRAY_SIZE(rulesets) && frames; r++) {
		snprintf(name, sizeof(name), "packets/%s", r->name);
		if (r->forms[0].slots && test__start_subtest(name))
			measure_on_capture(r, frames, settings.budget / 4);
	}
}
