// SPDX-License-Identifier: GPL-2.0
/*
 * The experiment of Toke Høiland-Jørgensen's XDP chain call series (2019):
 * programs that pass a packet on to one that drops it, beside that one alone.
 */
#include <test_progs.h>

#include "helpers/dispatch/sequence.h"
#include "helpers/experiment.h"
#include "helpers/jit.h"
#include "helpers/machine.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "progs/tailcall_dispatch.h"
#include "tailcall_dispatch.skel.h"
#include "tailcall_dispatch_ext.skel.h"
#include "tailcall_dispatch_probe.skel.h"
#include "tailcall_dispatch_stubs.skel.h"

#define TEST "tailcall_dispatch"
#define BASELINE 0 /* the first case; the others follow by size, then by way */

static const unsigned int sizes[] = { 2, 4, NR_STAGES };
#define NR_SIZES ARRAY_SIZE(sizes)

static const struct way {
	const char *name;
	const char *slots, *chain_map;
	bool freplace;
} ways[] = {
	{ "merged" },
	{ "bpf2bpf" },
	{ "freplace", .freplace = true },
	{ "tail_static", "tail_static_slots" },
	{ "tail_dynamic", "tail_dynamic_slots" },
	{ "model_indexed", "model_indexed_slots", "model_indexed_next" },
	{ "model_hashed", "model_hashed_slots", "model_hashed_next" },
};

/* One way, loaded in every size. */
struct joined {
	const struct way *way;
	const char *jump;
	int entries[NR_SIZES];
	struct tailcall_dispatch *skel;
	struct tailcall_dispatch_stubs *stubs[NR_SIZES];
	struct tailcall_dispatch_ext *extensions[NR_SIZES];
	struct bpf_link *links[NR_SIZES][NR_STAGES];
};

struct dispatch_test {
	struct joined joined[ARRAY_SIZE(ways)];
	size_t nr_ways;
	struct experiment e; /* its object holds only the baseline */
};

static unsigned int first_stage(size_t size)
{
	return NR_STAGES - sizes[size];
}

static struct bpf_program *numbered(struct bpf_object *obj, const char *stem, unsigned int n)
{
	char name[48];

	snprintf(name, sizeof(name), "%s_%u", stem, n);
	return bpf_object__find_program_by_name(obj, name);
}

static int load_extensions(struct joined *j, size_t size)
{
	struct bpf_object *obj = j->extensions[size]->obj;
	unsigned int n;
	char stub[16];
	int err = 0;

	for (n = first_stage(size); n < NR_STAGES && !err; n++) {
		snprintf(stub, sizeof(stub), "stub_%u", n);
		bpf_program__set_autoload(numbered(obj, "extension", n), true);
		err = bpf_program__set_attach_target(numbered(obj, "extension", n),
						     j->entries[size], stub);
	}
	err = err ?: tailcall_dispatch_ext__load(j->extensions[size]);
	for (n = first_stage(size); n < NR_STAGES && !err; n++) {
		j->links[size][n] = bpf_program__attach_trace(numbered(obj, "extension", n));
		err = j->links[size][n] ? 0 : -errno;
	}
	return err;
}

static int load_dispatcher(struct joined *j, size_t size)
{
	struct tailcall_dispatch_stubs *stubs = tailcall_dispatch_stubs__open();
	unsigned int n;
	int err;

	j->stubs[size] = stubs;
	j->extensions[size] = stubs ? tailcall_dispatch_ext__open() : NULL;
	if (!j->extensions[size])
		return -ENOMEM;
	stubs->rodata->first_stage = first_stage(size);
	for (n = 0; n < NR_STAGES; n++)
		stubs->rodata->go_on[n] = 1U << XDP_PASS;
	err = tailcall_dispatch_stubs__load(stubs);
	j->entries[size] = bpf_program__fd(stubs->progs.dispatcher);
	if (err)
		return err;
	return load_extensions(j, size);
}

static struct bpf_map *map_named(const struct joined *j, const char *name)
{
	return bpf_object__find_map_by_name(j->skel->obj, name);
}

static int link_programs(struct joined *j, const struct chain *chain)
{
	int err = chain__link(chain, map_named(j, j->way->slots));
	enum jump jump = JUMP_UNKNOWN;

	if (!err && j->way->chain_map)
		err = sequence__link(map_named(j, j->way->chain_map));
	err = err ?: jit__jump(chain, &jump);
	j->jump = jump__name(jump);
	return err;
}

/*
 * Give a hash map a fixed seed, where the kernel allows it (from 5.0). With a random
 * one, keys collide in some boots, and the instruction count changes.
 */
static void fix_hash_seed(struct bpf_map *map)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = BPF_F_ZERO_SEED);
	int fd = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, 4, 4, 1, &opts);

	if (fd < 0)
		return;
	close(fd);
	bpf_map__set_map_flags(map, BPF_F_ZERO_SEED);
}

static int load_programs(struct joined *j)
{
	struct bpf_program *entries[NR_SIZES];
	struct chain chain;
	size_t size;
	int err = 0;

	j->skel = tailcall_dispatch__open();
	if (!j->skel)
		return -errno;
	for (size = 0; size < NR_SIZES; size++) {
		entries[size] = numbered(j->skel->obj, j->way->name, first_stage(size));
		bpf_program__set_autoload(entries[size], true);
	}
	if (machine__clock() == CLOCK_KIND_ICOUNT)
		fix_hash_seed(j->skel->maps.model_hashed_next);
	if (j->way->slots)
		err = chain__select(&chain, j->skel->obj, j->way->name);
	err = err ?: tailcall_dispatch__load(j->skel);
	for (size = 0; size < NR_SIZES; size++)
		j->entries[size] = bpf_program__fd(entries[size]);
	return err ?: j->way->slots ? link_programs(j, &chain) : 0;
}

static int load_way(struct joined *j)
{
	int err = j->way->freplace ? 0 : load_programs(j);
	size_t size;

	for (size = 0; size < NR_SIZES && !err; size++) {
		err = j->way->freplace ? load_dispatcher(j, size) : 0;
		err = err ?: sequence__prove(j->entries[size], first_stage(size));
	}
	return err;
}

static void unload_way(struct joined *j)
{
	size_t size, n;

	for (size = 0; size < NR_SIZES; size++) {
		for (n = 0; n < NR_STAGES; n++)
			bpf_link__destroy(j->links[size][n]);
		tailcall_dispatch_ext__destroy(j->extensions[size]);
		tailcall_dispatch_stubs__destroy(j->stubs[size]);
	}
	tailcall_dispatch__destroy(j->skel);
	*j = (struct joined){ .way = j->way, .jump = j->jump };
}

/* Returns the kernel's refusal of the simplest freplace program, or 0. */
static int probe_freplace(void)
{
	struct tailcall_dispatch_probe *host = tailcall_dispatch_probe__open();
	struct tailcall_dispatch_probe *ext = tailcall_dispatch_probe__open();
	int err = 0;

	if (!ASSERT_OK_PTR(host, "open probe") || !ASSERT_OK_PTR(ext, "open probe"))
		goto out;
	bpf_program__set_autoload(host->progs.target, true);
	err = tailcall_dispatch_probe__load(host);
	if (err)
		goto out;

	bpf_program__set_autoload(ext->progs.extension, true);
	err = bpf_program__set_attach_target(ext->progs.extension,
					     bpf_program__fd(host->progs.target), "stub");
	if (err)
		goto out;
	err = tailcall_dispatch_probe__load(ext);
	if (err)
		goto out;
	ext->links.extension = bpf_program__attach_trace(ext->progs.extension);
	if (!ext->links.extension)
		err = -errno;
out:
	tailcall_dispatch_probe__destroy(ext);
	tailcall_dispatch_probe__destroy(host);
	return err;
}

/* Check that a way runs its stages correctly on this kernel. Only then is it timed. */
static bool check_way(const struct way *way)
{
	struct joined j = { .way = way };
	int err = way->freplace ? probe_freplace() : 0;

	if (err) {
		summary__skip(TEST "/freplace",
			      "the kernel refuses freplace programs (%s). They need 5.6, "
			      "the JIT and kernel BTF; try ./vmtest.sh -k v6.12",
			      strerror(-err));
		return false;
	}

	err = load_way(&j);
	if (!err && way->chain_map)
		err = sequence__prove_steering(j.entries[NR_SIZES - 1],
					       map_named(&j, way->chain_map));
	errno = -err;
	ASSERT_OK(err, way->name);
	unload_way(&j);
	return !err;
}

static void unload(struct experiment *e)
{
	struct dispatch_test *t = e->ctx;
	size_t i;

	for (i = 0; i < t->nr_ways; i++)
		unload_way(&t->joined[i]);
}

/* Only the last stage drops the packet, so XDP_DROP proves that all of them ran. */
static int load(struct experiment *e, struct bpf_object *obj)
{
	struct dispatch_test *t = e->ctx;
	int err = bpf_object__load(obj);
	size_t i, size;

	e->entries[BASELINE].fd =
		bpf_program__fd(bpf_object__find_program_by_name(obj, "baseline"));
	err = err ?: sequence__prove(e->entries[BASELINE].fd, NR_STAGES - 1);
	for (i = 0; i < t->nr_ways && !err; i++)
		err = load_way(&t->joined[i]);
	for (size = 0; size < NR_SIZES; size++)
		for (i = 0; i < t->nr_ways; i++)
			e->entries[1 + size * t->nr_ways + i].fd = t->joined[i].entries[size];
	for (i = 0; i < e->nr_entries; i++)
		e->entries[i].result = XDP_DROP;
	return err;
}

static void print_table_heading(const struct figure *figure)
{
	const char *unit = figure->unit;

	summary__note(TEST,
		      "NN/WAY is NN programs. The model_ rows model the chain call map in BPF: "
		      "Linux never had one.");
	summary__note(TEST, "A whole run includes BPF_PROG_TEST_RUN's loop and no driver, "
			    "so no NIC would show its rate.");
	summary__line("  %-28s %7s %9s %13s %13s", "", "", "whole run", "added to", "total added");
	summary__line("  %-28s %7s %9s %13s %13s", "", "", "", "row above", "to baseline");
	summary__line("  %-28s %7s %9s %13s %13s", "", strcmp(unit, "ns") ? "" : "Mpps", unit, unit,
		      unit);
}

/* Returns the total that the case adds to the baseline. */
static double report_case(const struct dispatch_test *t, struct figure figure, size_t idx,
			  double above)
{
	char rate[16] = "", interval[48] = "";
	bool headline = figure.headline;
	const char *row = figure.id.variant;
	struct estimate whole, added;

	figure.headline = idx == BASELINE;
	whole = figure__report_case(figure, &t->e.samples, idx);
	if (!strcmp(figure.unit, "ns"))
		snprintf(rate, sizeof(rate), "%.1f", 1000 / whole.median);
	if (idx == BASELINE) {
		summary__line("  %-28s %7s %9.1f", row, rate, whole.median);
		return 0;
	}
	figure.id.metric = "added";
	figure.headline = headline;
	added = figure__report_delta(figure, &t->e.samples, idx, BASELINE, 1);
	if (added.bounded)
		snprintf(interval, sizeof(interval), " [%.1f, %.1f] n=%zu", added.low, added.high,
			 t->e.samples.nr_loads);
	summary__line("  %-16s %-11s %7s %9.1f %13.1f %13.1f%s", row, figure.jump ?: "", rate,
		      whole.median, added.median - above, added.median, interval);
	return added.median;
}

static void report(const struct dispatch_test *t)
{
	struct figure figure = prog_run__figure(TEST, true);
	char name[32] = "01/baseline";
	size_t size, i, idx = BASELINE;
	double above;

	figure__heading(&figure);
	if (!figure__source(&figure))
		return;
	figure.id.variant = name;
	figure.tabulated = true;
	print_table_heading(&figure);
	report_case(t, figure, idx++, 0);
	for (size = 0; size < NR_SIZES; size++) {
		summary__line("%s", "");
		for (above = 0, i = 0; i < t->nr_ways; i++) {
			snprintf(name, sizeof(name), "%02u/%s", sizes[size],
				 t->joined[i].way->name);
			figure.jump = t->joined[i].jump;
			figure.headline = sizes[size] == NR_STAGES;
			above = report_case(t, figure, idx++, above);
		}
	}
}

/* Time the ways that passed their subtests, in turn. */
static void measure(struct dispatch_test *t, double budget)
{
	t->e = (struct experiment){
		.test = TEST,
		.xdp = true,
		.packet = sequence__packet(NR_STAGES - 1, XDP_DROP),
		.nr_entries = 1 + NR_SIZES * t->nr_ways,
		.elf_bytes = tailcall_dispatch__elf_bytes,
		.load = load,
		.unload = unload,
		.ctx = t,
	};
	if (experiment__sample(&t->e, budget))
		report(t);
	experiment__end(&t->e);
}

void serial_test_tailcall_dispatch(void)
{
	struct dispatch_test t = {};
	struct settings settings;
	size_t i;

	if (!settings__load(&settings))
		return;
	for (i = 0; i < ARRAY_SIZE(ways); i++) {
		if (!test__start_subtest(ways[i].name))
			continue;
		if (check_way(&ways[i]))
			t.joined[t.nr_ways++].way = &ways[i];
		test__end_subtest();
	}
	if (t.nr_ways)
		measure(&t, settings.budget);
}
