// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "../summary.h"
#include "poll_probe.h"

#define KPROBE_PMU "/sys/bus/event_source/devices/kprobe/type"

static struct bpf_program *select_program(struct bpf_object *obj, const char *kind, const char *end)
{
	struct bpf_program *prog;
	char name[32];

	snprintf(name, sizeof(name), "%s_%s", kind, end);
	prog = bpf_object__find_program_by_name(obj, name);
	bpf_program__set_autoload(prog, true);
	return prog;
}

static int attach(struct bpf_link **link, const struct bpf_program *prog)
{
	*link = bpf_program__attach(prog);
	return *link ? 0 : -errno;
}

int poll_probe__try_kind(struct bpf_object *obj, const char *kind)
{
	struct bpf_program *nothing = select_program(obj, kind, "nothing");
	struct bpf_link *link;
	int err;

	/* Without the PMU libbpf would write to tracefs, where a probe outlives a killed process. */
	if (!strcmp(kind, "kprobe") && access(KPROBE_PMU, R_OK))
		return -EOPNOTSUPP;
	err = bpf_object__load(obj);
	if (err)
		return err;
	err = attach(&link, nothing);
	bpf_link__destroy(link);
	return err;
}

int poll_probe__attach(struct poll_probe *probe, struct bpf_object *obj, const char *kind,
		       const struct pipeline *pipeline)
{
	struct bpf_program *enter = select_program(obj, kind, "enter");
	struct bpf_program *leave = select_program(obj, kind, "leave");
	int counts = bpf_object__find_map_fd_by_name(pipeline->obj, "counts"), err;

	*probe = (struct poll_probe){ .polls = bpf_object__find_map_by_name(obj, "polls") };
	err = bpf_map__reuse_fd(bpf_object__find_map_by_name(obj, "counts"), counts);
	if (err)
		goto out;
	err = bpf_object__load(obj);
	if (err)
		goto out;
	err = attach(&probe->leave, leave);
	if (err)
		goto out;
	err = attach(&probe->enter, enter);
out:
	if (err)
		poll_probe__detach(probe);
	return err;
}

void poll_probe__detach(struct poll_probe *probe)
{
	bpf_link__destroy(probe->enter);
	bpf_link__destroy(probe->leave);
	*probe = (struct poll_probe){};
}

static int clear(const struct bpf_map *polls)
{
	struct poll_counts *zeroes = calloc(libbpf_num_possible_cpus(), sizeof(*zeroes));
	int key = 0,
	    err = zeroes ? bpf_map_update_elem(bpf_map__fd(polls), &key, zeroes, BPF_ANY) : -ENOMEM;

	free(zeroes);
	return err;
}

int poll_probe__collect(const struct poll_probe *probe, __u64 packets, struct poll_counts *c)
{
	int err = pipeline__sum_cpus(probe->polls, c) ?: clear(probe->polls);

	if (err || c->packets * 10 >= packets * 9)
		return err;
	printf("the probes missed too many polls: they saw %llu of %llu packets\n",
	       (unsigned long long)c->packets, (unsigned long long)packets);
	return -EBADMSG;
}

double poll_probe__mean(const struct poll_counts *c)
{
	return (double)(c->ns[0] + c->ns[1]) / (double)(c->polls[0] + c->polls[1]);
}

/* Report the mean of the short polls, or of the long. A transfer with none of them is left out. */
static void report_side(struct figure figure, const char *label, int side,
			const struct poll_counts *transfers, size_t n)
{
	double *means = calloc(n, sizeof(*means));
	size_t i, nr_means = 0;
	char metric[64];

	for (i = 0; means && i < n; i++)
		if (transfers[i].polls[side])
			means[nr_means++] = (double)transfers[i].ns[side] /
					    (double)transfers[i].polls[side];
	snprintf(metric, sizeof(metric), "%s/%s", figure.id.metric, label);
	figure.id.metric = metric;
	figure__report(figure, means, nr_means);
	free(means);
}

void poll_probe__report(struct figure figure, const struct poll_counts *transfers, size_t n)
{
	unsigned long long below = 0, above = 0, packets = 0;
	struct histogram histogram = {};
	size_t i, bin;

	for (i = 0; i < n; i++) {
		below += transfers[i].polls[0];
		above += transfers[i].polls[1];
		packets += transfers[i].packets;
		for (bin = 0; bin < POLL_BINS; bin++)
			histogram__add(&histogram, 1U << bin, transfers[i].bins[bin]);
	}
	printf("%s: %llu polls held %llu packets\n", figure__name(&figure), below + above, packets);
	if (!n || !figure__source(&figure))
		return;
	report_side(figure, "below_16us", 0, transfers, n);
	report_side(figure, "above_16us", 1, transfers, n);
	summary__note(figure.test,
		      "%s: %llu polls, %llu below 16 us and %llu above; %.1f packets a poll.",
		      figure__name(&figure), below + above, below, above,
		      (double)packets / (double)(below + above));
	figure__report_histogram(figure, &histogram);
}
