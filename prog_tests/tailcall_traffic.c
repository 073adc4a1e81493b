// SPDX-License-Identifier: GPL-2.0
/*
 * Benchmark 2 of Joly and Serman, "Evaluation of tail call costs in eBPF" (2020):
 * iperf3 over a veth, through a pipeline whose rulesets are chained or merged.
 * Each instrument slows the traffic, so each has a subtest and transfers of its own.
 */
#include <test_progs.h>

#include "helpers/counter.h"
#include "helpers/experiment.h"
#include "helpers/jit.h"
#include "helpers/machine.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "helpers/traffic/iperf.h"
#include "helpers/traffic/poll_probe.h"
#include "tailcall_traffic.skel.h"
#include "tailcall_traffic_probe.skel.h"

#define TEST "tailcall_traffic"
#define MAX_LOADS 200
#define TRANSFER_BYTES (32UL << 20)
#define EMULATED_BYTES (2UL << 20)

static const struct shape {
	const char *name;
	int nr_rules;
	unsigned int nr_calls; /* that the chain makes and the merged form does not */
} shapes[] = { { "20x1", 20, 19 }, { "2x300", 600, 1 } };

enum instrument {
	THROUGHPUT,
	RUN_TIME,
	INNER_CLOCK,
	VETH_POLL,
	NR_INSTRUMENTS
};
enum form {
	CHAIN,
	MERGED,
	NR_FORMS
};

static const char *const instrument_names[] = { "throughput", "run_time", "clock", "veth_poll" };
static const char *const form_names[] = { "chain", "merged" };

struct traffic_test {
	struct settings settings;
	struct veth_pair pair;
	const struct shape *shape;
	enum instrument instrument;
	const char *jump;
	const char *probe_kind;
	bool stats_were_on; /* though this test had not asked for them */

	struct pipeline pipeline;
	struct tailcall_traffic_probe *probe_skel;
	struct poll_probe probe;
	struct poll_counts polls[NR_FORMS][MAX_LOADS];
};

/* What one transfer moved. */
struct transfer {
	struct iperf_result iperf;
	struct pipeline_counts counts;
	__u64 runs, run_ns;
};

static int load(struct experiment *e, struct bpf_object *obj)
{
	struct traffic_test *t = e->ctx;
	int err = pipeline__load(&t->pipeline, obj, t->shape->name);

	if (err || t->instrument != VETH_POLL)
		return err;
	t->probe_skel = tailcall_traffic_probe__open();
	if (!t->probe_skel)
		return -errno;
	return poll_probe__attach(&t->probe, t->probe_skel->obj, t->probe_kind, &t->pipeline);
}

static void unload(struct experiment *e)
{
	struct traffic_test *t = e->ctx;

	veth_pair__attach(&t->pair, -1);
	poll_probe__detach(&t->probe);
	tailcall_traffic_probe__destroy(t->probe_skel);
	t->probe_skel = NULL;
}

/*
 * The throughput comes from a run of fixed length. One of fixed size would time
 * the wait for iperf3's next report, in versions that end only then.
 */
static unsigned long transfer_bytes(enum instrument instrument)
{
	if (machine__clock() != CLOCK_KIND_REAL)
		return EMULATED_BYTES;
	return instrument == THROUGHPUT ? 0 : TRANSFER_BYTES;
}

static int run_transfer(struct traffic_test *t, int entry, struct transfer *out)
{
	struct bpf_prog_info info = {};
	struct pipeline_counts before;
	__u32 len = sizeof(info);
	int sent, err;

	err = veth_pair__attach(&t->pair, entry);
	err = err ?: pipeline__count(&t->pipeline, &before);
	if (err)
		return err;
	/* Look at the counts after a failure too: they may say why. */
	sent = iperf__transfer(&t->pair, transfer_bytes(t->instrument), &out->iperf);
	err = pipeline__count(&t->pipeline, &out->counts);
	err = err ?: pipeline__prove(&t->pipeline, &before, &out->counts, out->iperf.bytes) ?: sent;
	/* An entry serves one transfer, and the kernel charges it with the whole pipeline. */
	err = err ?: bpf_obj_get_info_by_fd(entry, &info, &len);
	out->runs = info.run_cnt;
	out->run_ns = info.run_time_ns;
	return err;
}

static int per_packet(const struct transfer *transfer, __u64 ns, __u64 packets, double *mean)
{
	*mean = (double)ns / (double)packets;
	if ((double)packets * ETH_DATA_LEN >= transfer->iperf.bytes)
		return 0;
	printf("%llu packets were timed, too few for %.0f bytes\n", (unsigned long long)packets,
	       transfer->iperf.bytes);
	return -EBADMSG;
}

static int measure_form(struct experiment *e, size_t form, struct prog_run *run, double *value)
{
	struct traffic_test *t = e->ctx;
	int entry = pipeline__entry(&t->pipeline, form == MERGED, t->instrument == INNER_CLOCK);
	struct poll_counts *polls = &t->polls[form][e->nr_loads];
	struct transfer transfer = {};
	int err = run_transfer(t, entry, &transfer);

	if (err)
		return err;
	t->stats_were_on |= t->instrument != RUN_TIME && transfer.runs;
	switch (t->instrument) {
	case RUN_TIME:
		return per_packet(&transfer, transfer.run_ns, transfer.runs, value);
	case INNER_CLOCK:
		return per_packet(&transfer, transfer.counts.clocked_ns, transfer.counts.clocked,
				  value);
	case VETH_POLL:
		err = poll_probe__collect(&t->probe, transfer.counts.entered, polls);
		*value = poll_probe__mean(polls);
		return err;
	default:
		*value = transfer.iperf.bits_per_second / 1e9;
		return 0;
	}
}

/* Say whether the chain is slower than the merged form, by a sign test at 5%. */
static void report_difference(const struct traffic_test *t, struct figure figure,
			      const struct samples *samples)
{
	const char *what = instrument_names[t->instrument], *verdict;
	struct estimate e;
	char metric[48];

	figure.id = (struct case_id){ .variant = t->shape->name, .metric = metric };
	figure.headline = false;
	snprintf(metric, sizeof(metric), "difference/%s", what);
	e = figure__report_delta(figure, samples, CHAIN, MERGED, 1);
	if (!e.bounded)
		return;
	if (e.low <= 0 && e.high >= 0)
		verdict = "no significant difference";
	else if ((e.median > 0) == (t->instrument == THROUGHPUT))
		verdict = "the chain is significantly faster";
	else
		verdict = "the chain is significantly slower";
	summary__note(TEST, "%s %s, chain - merged: %+.2f %s [%+.2f, %+.2f], %s.", t->shape->name,
		      what, e.median, figure.unit, e.low, e.high, verdict);

	if (t->instrument != RUN_TIME && t->instrument != INNER_CLOCK)
		return;
	snprintf(metric, sizeof(metric), "per_call/%s", what);
	figure__report_delta(figure, samples, CHAIN, MERGED, t->shape->nr_calls);
}

static void report(const struct traffic_test *t, const struct samples *samples)
{
	const char *what = instrument_names[t->instrument];
	char variant[48];
	struct figure figure = {
		.test = TEST,
		.id = { .variant = variant, .metric = what },
		.prog_type = "xdp",
		.jump = t->jump, /* the merged form too calls into and out of its rulesets */
		.unit = t->instrument == THROUGHPUT ? "Gbit/s" : "ns",
	};
	enum form form;

	figure__heading(&figure);
	for (form = 0; form < NR_FORMS; form++) {
		snprintf(variant, sizeof(variant), "%s/%s", t->shape->name, form_names[form]);
		figure.headline = true;
		figure__report_case(figure, samples, form);
		figure.headline = false;
		if (t->instrument == VETH_POLL)
			poll_probe__report(figure, t->polls[form], samples->nr_loads);
	}
	report_difference(t, figure, samples);
	if (t->instrument == VETH_POLL)
		summary__note(TEST, "%s: veth_poll was probed with %s.", t->shape->name,
			      t->probe_kind);
	if (t->stats_were_on && figure__source(&figure))
		summary__note(
			TEST,
			"%s %s includes run-time stats, which something else had switched on.",
			t->shape->name, what);
}

static void measure(struct traffic_test *t)
{
	struct experiment e = {
		.test = TEST,
		.nr_entries = NR_FORMS,
		.max_loads = MAX_LOADS,
		.elf_bytes = tailcall_traffic__elf_bytes,
		.load = load,
		.unload = unload,
		.batch = measure_form,
		.ctx = t,
	};

	t->stats_were_on = false;
	if (experiment__sample(&e, t->settings.budget / 8))
		report(t, &e.samples);
	experiment__end(&e);
}

/* Turn run-time stats on through a descriptor, so that they go off however this process ends. */
static void measure_with_stats(struct traffic_test *t, const char *name)
{
	int fd = bpf_enable_stats(BPF_STATS_RUN_TIME);

	if (fd == -EINVAL || fd == -EPERM) {
		summary__skip(name,
			      "the kernel refuses BPF_ENABLE_STATS (%s), "
			      "which came in 5.8 and needs CAP_SYS_ADMIN",
			      strerror(-fd));
		return;
	}
	if (!ASSERT_GE(fd, 0, "enable stats"))
		return;
	measure(t);
	close(fd);
}

/* Leaves the first kind that attaches in t->probe_kind, or skips with every refusal. */
static bool choose_probe(struct traffic_test *t, const char *name)
{
	static const char *const kinds[] = { "kprobe", "fentry" };
	struct tailcall_traffic_probe *skel;
	char refusals[300] = "";
	const char *why;
	size_t i, len = 0;
	int err = -EINVAL;

	for (i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (t->settings.probe && strcmp(t->settings.probe, kinds[i]) != 0)
			continue;
		t->probe_kind = kinds[i];
		skel = tailcall_traffic_probe__open();
		if (!ASSERT_OK_PTR(skel, "open probes"))
			return false;
		err = poll_probe__try_kind(skel->obj, kinds[i]);
		tailcall_traffic_probe__destroy(skel);
		if (!err)
			break;
		why = strerror(-err);
		if (err == -EACCES && !strcmp(kinds[i], "kprobe"))
			why = counter__why_denied();
		len += snprintf(refusals + len, sizeof(refusals) - len, "%s%s (%s)",
				len ? " and " : "", kinds[i], why);
	}
	if (err)
		summary__skip(name, "the kernel refuses %s on veth_poll", refusals);
	return !err;
}

/* Check the pipeline and learn its jump. That fills its counts, so it gets a load of its own. */
static bool prepare(struct traffic_test *t, const char *name)
{
	enum jump jump = JUMP_UNKNOWN;
	struct tailcall_traffic *skel = tailcall_traffic__open();
	bool ready = ASSERT_OK_PTR(skel, "open") &&
		     ASSERT_OK(pipeline__load(&t->pipeline, skel->obj, t->shape->name), "load") &&
		     pipeline__verify(&t->pipeline, t->shape->nr_rules) &&
		     ASSERT_OK(jit__jump(&t->pipeline.chain, &jump), "jump") &&
		     (t->instrument != VETH_POLL || choose_probe(t, name));

	t->jump = jump__name(jump);
	tailcall_traffic__destroy(skel);
	return ready;
}

static void run_subtest(struct traffic_test *t)
{
	char name[64];

	snprintf(name, sizeof(name), TEST "/%s/%s", t->shape->name,
		 instrument_names[t->instrument]);
	if (!test__start_subtest(name + sizeof(TEST)) || !prepare(t, name))
		return;
	if (t->instrument == RUN_TIME)
		measure_with_stats(t, name);
	else
		measure(t);
}

static void run_subtests(struct traffic_test *t)
{
	/* Describe the machine before a subtest turns run-time stats on. */
	summary__introduce();
	for (t->shape = shapes; t->shape < shapes + ARRAY_SIZE(shapes); t->shape++)
		for (t->instrument = 0; t->instrument < NR_INSTRUMENTS; t->instrument++)
			run_subtest(t);
	test__end_subtest();
}

/* Whether this error means that the machine lacks something, and not that the test is wrong. */
static bool machine_lacks_veth(int err)
{
	switch (-err) {
	case EPERM:	   /* CAP_SYS_ADMIN or CAP_NET_ADMIN */
	case EACCES:	   /* a security module's consent */
	case ENOSPC:	   /* room under user.max_net_namespaces */
	case ENOENT:	   /* CONFIG_NET_NS */
	case EOPNOTSUPP:   /* CONFIG_VETH */
	case EAFNOSUPPORT: /* CONFIG_INET */
		return true;
	default:
		return false;
	}
}

void serial_test_tailcall_traffic(void)
{
	static struct traffic_test t;
	int err;

	if (!settings__load(&t.settings))
		return;
	err = veth_pair__create(&t.pair);
	if (machine_lacks_veth(err))
		summary__skip(TEST, "cannot %s: %s", t.pair.failed, strerror(-err));
	else if (err)
		PRINT_FAIL("cannot %s: %s\n", t.pair.failed, strerror(-err));
	else if (!iperf__installed(&t.pair))
		summary__skip(
			TEST,
			"iperf3 is not in PATH: install the package iperf3, or run 'make setup'");
	else
		run_subtests(&t);
	veth_pair__destroy(&t.pair);
}
