// SPDX-License-Identifier: GPL-2.0
/*
 * Finds how deep chains go, with progs/tailcall_depth.c on a timer of its own.
 *
 * It cannot share the event of shares.c. While a kprobe or tracepoint program runs, the
 * kernel skips a perf event's BPF program and drops the sample: see bpf_prog_active in
 * bpf_overflow_handler(). Those programs would then seem to take no time.
 */
#include <endian.h>
#include <test_progs.h>

#include "depth.h"
#include "helpers/arch/frame.h"
#include "progs/tailcall_depth.h"
#include "tailcall_depth.skel.h"

#define PERIOD_NS 1999993

static int load(struct depth *d, const struct frame_reader *frames)
{
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	int error;

	d->skel = tailcall_depth__open();
	error = d->skel ? 0 : -errno;
	if (d->skel) {
		d->skel->rodata->ip_reg = frames->ip_reg;
		d->skel->rodata->count_reg = frames->count_reg;
		bpf_map__set_max_entries(d->skel->maps.tailcost_depths, GRAPH_MAX_PROGRAMS);
		error = tailcall_depth__load(d->skel);
	}
	libbpf_set_print(print);
	return error;
}

static void give_up(struct depth *d, int error)
{
	snprintf(d->problem, sizeof(d->problem),
		 "the kernel refuses the perf_event program that reads the count (%s). "
		 "That needs Linux 5.5 and CONFIG_BPF_EVENTS, and no lockdown",
		 strerror(-error));
	events__close(&d->events);
}

void depth__open(struct depth *d, const struct tracker *tracker)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = PERIOD_NS,
		.exclude_user = true,
	};
	int error;

	*d = (struct depth){ .tracker = tracker };
	if (!arch__frame_reader()) {
		strcpy(d->problem, "the frames of this architecture are not understood");
		return;
	}
	error = load(d, arch__frame_reader());
	error = error ?: events__open(&d->events, attr);
	error = error ?:
			events__ioctl(&d->events, PERF_EVENT_IOC_SET_BPF,
				      bpf_program__fd(d->skel->progs.tailcost_depth));
	if (error)
		give_up(d, error);
	depth__update(d);
}

/* Put a range of addresses in the trie, as the fewest aligned blocks that make it up. */
static int add_range(const struct depth *d, __u64 start, __u64 end,
		     const struct counting_code *code)
{
	struct code_prefix key;
	int order, error = 0;

	for (; start < end && !error; start += 1ULL << order) {
		order = MIN(__builtin_ctzll(start), 63 - __builtin_clzll(end - start));
		key = (struct code_prefix){ 64 - order, htobe64(start) };
		error = bpf_map_update_elem(bpf_map__fd(d->skel->maps.tailcost_code), &key, code,
					    0);
	}
	return error;
}

/*
 * Add the parts of a function in which its count can be read. That leaves out the prologue,
 * the epilogue and the sites, which change the count. A function without a site has none.
 */
static int add_function(const struct depth *d, __u32 program, const struct function *function)
{
	const struct site *site = function->sites, *end = site + function->nr_sites;
	const struct frame_reader *frames = arch__frame_reader();
	const struct jit_image *image = &function->image;
	struct counting_code code = { program };
	__u32 at, from = function->prologue_end;
	struct count_place place;
	int error = 0;

	if (site == end || !image->addr || !frames->find_count(image, site, &place))
		return 0;
	code.offset = place.offset;
	code.reads = place.reads;
	for (at = from; at <= image->len && !error; at++) {
		while (site < end && at >= site->end)
			site++;
		if (at < image->len && !(site < end && at > site->start) &&
		    !frames->has_left_frame(image, at))
			continue;
		error = add_range(d, image->addr + from, image->addr + at, &code);
		from = at + 1;
	}
	return error;
}

void depth__update(struct depth *d)
{
	const struct program *program;
	int error = 0;
	__u32 i;

	for (; !*d->problem && d->nr_programs < d->tracker->nr_programs; d->nr_programs++) {
		program = &d->tracker->graph->programs[d->nr_programs];
		if (d->tracker->programs[d->nr_programs].fd < 0)
			continue;
		for (i = 0; i < program->nr_functions && !error; i++)
			error = add_function(d, d->nr_programs, &program->functions[i]);
		if (error)
			give_up(d, error);
	}
}

void depth__write(const struct depth *d, struct json *json)
{
	const struct depth_counts none = {};
	struct depth_counts counts;
	__u32 program, i;

	json__string(json, "no_depths", d->problem);
	json__open(json, "depths", '[');
	for (program = 0; !*d->problem && program < d->nr_programs; program++) {
		if (bpf_map_lookup_elem(bpf_map__fd(d->skel->maps.tailcost_depths), &program,
					&counts) ||
		    !memcmp(&counts, &none, sizeof(none)))
			continue;
		json__open(json, NULL, '{');
		json__number(json, "program", program);
		json__open(json, "samples", '[');
		for (i = 0; i < NR_DEPTHS; i++)
			json__number(json, NULL, counts.samples[i]);
		json__close(json, ']');
		json__close(json, '}');
	}
	json__close(json, ']');
}

void depth__free(struct depth *d)
{
	events__close(&d->events);
	tailcall_depth__destroy(d->skel);
}
