// SPDX-License-Identifier: GPL-2.0
/*
 * Times a path as far as each of its stages, by a stub in the next one's slot. Case k
 * of a path runs k stages: the first is the stub alone, and the last is the whole run.
 */
#include <test_progs.h>

#include "../../progs/tailcall_object.h"
#include "../cost_chain.h"
#include "../machine.h"
#include "../steadiness.h"
#include "object.h"
#include "tailcall_object.skel.h"

#define MAX_CASES (MAX_OBJECTS * (MAX_TIMED_PATHS * (MAX_STAGES + 1) + 1))
#define SINGLE_RUNS 200
#define WARM_UP_RUNS 20
#define COUNT_ATTEMPTS 3 /* a timer interrupt can add to a count */
#define BARE_HOPS_SHARE 0.1

struct timed_case {
	struct object *object;
	const struct path *path; /* NULL for all packets, whichever way they go */
	unsigned int stages;
};

struct timing {
	struct object *objects;
	size_t nr_objects, nr_cases, nr_loads;
	enum run_mode mode;
	struct timed_case cases[MAX_CASES];
	struct cost_chain bare[2]; /* with an indirect jump, and with a direct one */
	bool wanted[2 * MAX_STAGES];
};

/* Runs of one program, on packets that each have their own result unless one is given. */
struct batch {
	const struct object *object;
	int fd;
	const size_t *packets; /* NULL for all */
	size_t nr_packets;
	const __u32 *result;
};

size_t object__nr_timed_paths(const struct object *o)
{
	return MIN(o->nr_paths, MAX_TIMED_PATHS);
}

static int run_once(const struct timing *t, const struct batch *b, size_t nth, double *ns)
{
	size_t packet = b->packets ? b->packets[nth % b->nr_packets] : nth % b->nr_packets;
	struct prog_run run = {
		.fd = b->fd,
		.packet = &b->object->packets.frames[packet],
		.expect = b->result ? *b->result : b->object->outputs[packet].result,
	};
	int err = t->mode == RUN_FRESH_MAPS ? object__restore_maps(b->object) : 0;

	return err ?: prog_run__single(&run, ns);
}

static int count_singly(const struct timing *t, const struct batch *b, double *cost)
{
	size_t n = MIN(b->nr_packets, SINGLE_RUNS), i, attempt;
	double count, least = 0;
	int err;

	for (*cost = 0, i = 0; i < n; i++) {
		for (attempt = 0; attempt < COUNT_ATTEMPTS; attempt++) {
			err = run_once(t, b, i * b->nr_packets / n, &count);
			if (err)
				return err;
			least = attempt ? MIN(least, count) : count;
		}
		*cost += least / (double)n;
	}
	return 0;
}

/* Of a long capture each load takes other packets, spread over all of it. */
static int time_singly(const struct timing *t, const struct batch *b, double *cost)
{
	size_t step = MAX(b->nr_packets / SINGLE_RUNS, 1), i;
	size_t runs = step > 1 ? SINGLE_RUNS : roundup(SINGLE_RUNS, b->nr_packets);
	long preemptions = sampler__preemptions();
	double ns;
	int err;

	for (*cost = 0, i = 0; i < WARM_UP_RUNS + runs; i++) {
		err = run_once(t, b, t->nr_loads + (step > 1 ? i * b->nr_packets / runs : i), &ns);
		if (err)
			return err;
		if (i >= WARM_UP_RUNS)
			*cost += ns / (double)runs;
	}
	return sampler__preemptions() == preemptions ? 0 : -EAGAIN;
}

static int time_batch(const struct timing *t, const struct batch *b, bool xdp, double *cost)
{
	struct prog_run run = {
		.fd = b->fd,
		.xdp = xdp,
		.packet = b->object->packets.frames,
		.expect = b->result ? *b->result : b->object->outputs[0].result,
	};

	if (t->mode == RUN_IN_A_LOOP)
		return prog_run__batch(&run, cost);
	if (machine__clock() == CLOCK_KIND_REAL)
		return time_singly(t, b, cost);
	return count_singly(t, b, cost);
}

/* Any other program would change the result, so that no run on another path is timed. */
static int program_for(const struct timed_case *c, size_t slot)
{
	const struct object *o = c->object;
	unsigned int i;

	if (!c->path || o->slots[slot].prog_fd < 0)
		return o->slots[slot].prog_fd;
	for (i = 1; i < c->path->nr_stages; i++)
		if (c->path->stages[i].slot == (int)slot)
			return i == c->stages ? bpf_program__fd(o->stubs->progs.stop) :
						o->slots[slot].prog_fd;
	return bpf_program__fd(o->stubs->progs.astray);
}

static int time_case(void *ctx, size_t idx, double *cost)
{
	static const __u32 stopped = OBJECT_STOPPED;
	const struct timing *t = ctx;
	const struct timed_case *c = &t->cases[idx];
	struct object *o = c->object;
	struct batch batch = { o, o->entry_fd, NULL, o->packets.n };
	size_t slot;
	int err;

	for (slot = 0; slot < o->nr_slots; slot++) {
		err = object__fill_slot(o, slot, program_for(c, slot));
		if (err && err != -EINVAL) /* an array for programs of another type */
			return err;
	}
	if (c->path) {
		batch.packets = c->path->packets;
		batch.nr_packets = c->path->nr_packets;
		if (c->stages < c->path->nr_stages)
			batch.result = &c->path->stages[c->stages].cut_result;
		if (!c->stages) {
			batch.fd = bpf_program__fd(o->stubs->progs.stop);
			batch.result = &stopped;
		}
	}
	return time_batch(t, &batch, o->xdp, cost);
}

static void unload(void *ctx)
{
	struct timing *t = ctx;
	size_t i;

	for (i = 0; i < t->nr_objects; i++)
		object__unload(&t->objects[i]);
	t->nr_loads++;
}

/* The paths were found after one pass of the packets, where the maps could not be put back. */
static int load_one(struct object *o)
{
	struct run_output out;
	size_t packet;
	int err = object__load(o);

	for (packet = 0; packet < o->packets.n && o->changes_too_much && !err; packet++)
		err = object__run(o, o->entry_fd, packet, 1, &out);
	return err;
}

/* They take turns at going first, so that the order of loading favours neither. */
static int load(void *ctx)
{
	struct timing *t = ctx;
	size_t i;
	int err = 0;

	for (i = 0; i < t->nr_objects && !err; i++)
		err = load_one(&t->objects[(i + t->nr_loads) % t->nr_objects]);
	if (err)
		unload(t);
	return err;
}

static void unload_bare(void *ctx)
{
	struct timing *t = ctx;

	cost_chain__unload(&t->bare[0]);
	cost_chain__unload(&t->bare[1]);
}

static int load_bare(void *ctx)
{
	struct timing *t = ctx;
	int err = cost_chain__load(&t->bare[false], "tc", "dynamic");

	if (!err)
		err = cost_chain__load(&t->bare[true], "tc", "static");
	if (err)
		unload_bare(t);
	return err;
}

static int time_bare(void *ctx, size_t idx, double *cost)
{
	static const __u32 depth = MAX_TAIL_CALLS;
	const struct timing *t = ctx;
	struct packet packet = packet__build(ordinary_flow);
	struct object none = { .packets = { &packet, NULL, 1 } };
	struct batch batch = { &none, cost_chain__entry(&t->bare[idx % 2], idx / 2), NULL, 1,
			       &depth };

	*cost = 0;
	return t->wanted[idx] ? time_batch(t, &batch, false, cost) : 0;
}

static void plan_cases(struct timing *t, struct object_times *times)
{
	size_t i, p;
	unsigned int stages, calls;

	t->wanted[bare_hops__case(true, 0)] = true;
	for (i = 0; i < t->nr_objects; i++) {
		struct object *o = &t->objects[i];

		for (p = 0; p < object__nr_timed_paths(o); p++) {
			times->first_case[i][p] = t->nr_cases;
			for (stages = 0; stages <= o->paths[p].nr_stages; stages++)
				t->cases[t->nr_cases++] = (struct timed_case){ o, &o->paths[p],
									       stages };
			calls = path__nr_calls(&o->paths[p]);
			t->wanted[bare_hops__case(true, calls)] = true;
			t->wanted[bare_hops__case(false, calls)] = true;
		}
		if (o->nr_paths > 1)
			t->cases[t->nr_cases++] = (struct timed_case){ o };
		times->mean_case[i] = t->nr_cases - 1;
	}
}

/* A run that goes another way shows in its result. Then the next mode is tried. */
int objects__time(struct object *objects, size_t n, double budget, struct object_times *times)
{
	static struct timing t;
	struct sampler sampler = { .ctx = &t, .load = load, .batch = time_case, .unload = unload };
	int err;

	t = (struct timing){ .objects = objects, .nr_objects = n, .mode = times->mode };
	plan_cases(&t, times);
	sampler.nr_cases = t.nr_cases;
	for (;; t.mode++) {
		sampler.plan = prog_run__plan_batches(budget * (1 - BARE_HOPS_SHARE),
						      t.mode == RUN_IN_A_LOOP && objects->xdp);
		err = sampler__run(&sampler, &times->runs);
		if (err != -EBADMSG || t.mode == RUN_FRESH_MAPS)
			break;
	}
	times->mode = t.mode;
	if (err == -EBADMSG)
		return object__refuse(
			objects, "a packet takes different paths from run to run, even "
				 "with the maps put back. Does it go by the time, or by chance?");
	if (err)
		return err;
	steadiness__report(&times->runs);

	sampler = (struct sampler){
		.plan = prog_run__plan_batches(budget * BARE_HOPS_SHARE, false),
		.nr_cases = ARRAY_SIZE(t.wanted),
		.ctx = &t,
		.load = load_bare,
		.batch = time_bare,
		.unload = unload_bare,
	};
	return sampler__run(&sampler, &times->bare_hops);
}
