// SPDX-License-Identifier: GPL-2.0
/*
 * Times runs that a stub stops after each stage of a path. Case k of a path runs k
 * stages: the first case is the stub alone, and the last is the whole run.
 */
#include <test_progs.h>

#include "../cost_chain.h"
#include "../machine.h"
#include "../steadiness.h"
#include "object.h"
#include "tailcall_object.skel.h"

#define MAX_CASES (MAX_OBJECTS * (MAX_TIMED_PATHS * (MAX_STAGES + 1) + 1))
#define SINGLE_RUNS 200 /* in a batch, unless they would take longer than a stretch */
#define STRETCH_NS 300000
#define STRETCH_ATTEMPTS 20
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
	enum jump static_jump;
	bool wanted[2 * MAX_STAGES];
};

/* Runs of one program. Each must give the result that is named, or else that of its packet. */
struct batch {
	struct object *object;
	int fd;
	const size_t *packets; /* NULL for all */
	size_t nr_packets;
	const __u32 *result;
};

static int run_once(const struct timing *t, const struct batch *b, size_t nth, double *ns)
{
	size_t packet = b->packets ? b->packets[nth % b->nr_packets] : nth % b->nr_packets;
	struct prog_run run = {
		.fd = b->fd,
		.packet = &b->object->packets.frames[packet],
		.expect = b->result ? *b->result : b->object->outputs[packet].result,
	};
	int err = 0;

	if (t->mode == RUN_FRESH_MAPS)
		err = object__restore_maps(b->object);
	else if (b->object->has_output)
		err = object__drain_outputs(b->object);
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

/* Sum the times of runs @from to @to. Of a long capture, each load takes other packets. */
static int time_stretch(const struct timing *t, const struct batch *b, size_t from, size_t to,
			double *sum)
{
	long preemptions = sampler__preemptions();
	int err = 0;
	double ns;

	for (*sum = 0; from < to && !err; from++) {
		size_t nth = b->nr_packets > SINGLE_RUNS ? from * b->nr_packets / SINGLE_RUNS :
							   from;

		err = run_once(t, b, t->nr_loads + nth, &ns);
		*sum += err ? 0 : ns;
	}
	/*
	 * Ignore preemption if one run is longer than a stretch, since every attempt might be
	 * preempted. The switch comes after the run, and so is not in its time.
	 */
	if (err || b->object->weight > STRETCH_NS)
		return err;
	return sampler__preemptions() == preemptions ? 0 : -EAGAIN;
}

/* A stretch is short enough to fit in a time slice, and is repeated if it did not. */
static int time_singly(const struct timing *t, const struct batch *b, double *cost)
{
	size_t stretch = MIN((size_t)(STRETCH_NS / (b->object->weight + 1)) + 1, SINGLE_RUNS);
	size_t runs = b->nr_packets > SINGLE_RUNS ? SINGLE_RUNS : roundup(stretch, b->nr_packets);
	size_t warm_up = stretch / 10 + 1, at, attempts;
	double sum;
	int err;

	err = time_stretch(t, b, 0, warm_up, &sum);
	err = err == -EAGAIN ? 0 : err;
	for (*cost = 0, at = 0; at < runs && !err; at += stretch) {
		attempts = 0;
		do
			err = time_stretch(t, b, at, MIN(at + stretch, runs), &sum);
		while (err == -EAGAIN && ++attempts < STRETCH_ATTEMPTS);
		*cost += sum / (double)runs;
	}
	return err;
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

/* What a slot holds for a case. Those off its path give a result that shows a stray run. */
static int program_for(const struct timed_case *c, size_t slot)
{
	const struct object *o = c->object;
	unsigned int i;

	if (!c->path || !o->slots[slot].program)
		return object__own_fd(o, slot);
	for (i = 1; i < c->path->nr_stages; i++)
		if (c->path->stages[i].slot == (int)slot)
			return i == c->stages ? bpf_program__fd(o->stubs->progs.stop) :
						object__own_fd(o, slot);
	return bpf_program__fd(o->stubs->progs.unexpected);
}

static int time_case(void *ctx, size_t idx, double *cost)
{
	static const __u32 stopped = OBJECT_STOPPED;
	const struct timing *t = ctx;
	const struct timed_case *c = &t->cases[idx];
	struct object *o = c->object;
	struct batch batch = { o, object_program__fd(o->entry), NULL, o->packets.n };
	size_t slot;
	int err;

	for (slot = 0; slot < o->nr_slots; slot++) {
		err = object__fill_slot(o, slot, program_for(c, slot));
		if (err)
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

/* The objects take turns at going first, so that the order of loading favours neither. */
static int load(void *ctx)
{
	struct timing *t = ctx;
	size_t i;
	int err = 0;

	for (i = 0; i < t->nr_objects && !err; i++) {
		struct object *o = &t->objects[(i + t->nr_loads) % t->nr_objects];

		err = object__load(o, LOAD_TO_TIME) ?: object__warm_maps(o);
	}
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

static enum jump jump_of_chain(const struct cost_chain *chain)
{
	struct program program;
	enum jump jump;

	if (program__read(&program, cost_chain__entry(chain, 1)))
		return JUMP_UNKNOWN;
	jump = jump__of_program(&program).jump;
	program__free(&program);
	return jump;
}

static int load_bare(void *ctx)
{
	struct timing *t = ctx;
	int err = cost_chain__load(&t->bare[false], "tc", "dynamic");

	if (!err)
		err = cost_chain__load(&t->bare[true], "tc", "static");
	if (err)
		unload_bare(t);
	else if (t->static_jump == JUMP_NONE)
		t->static_jump = jump_of_chain(&t->bare[true]);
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

unsigned int path__bare_calls(const struct path *path)
{
	unsigned int i;

	for (i = 0; i < path->nr_stages; i++)
		if (path->stages[i].visits > 1)
			return 0;
	return path->calls.most < path->nr_stages ? path->nr_stages - 1 : 0;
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
			calls = path__bare_calls(&o->paths[p]);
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
		return object__fail_as_unsteady(objects);
	if (err)
		return err;
	steadiness__check(&times->runs);

	t.static_jump = JUMP_NONE;
	sampler = (struct sampler){
		.plan = prog_run__plan_batches(budget * BARE_HOPS_SHARE, false),
		.nr_cases = ARRAY_SIZE(t.wanted),
		.ctx = &t,
		.load = load_bare,
		.batch = time_bare,
		.unload = unload_bare,
	};
	err = sampler__run(&sampler, &times->bare_hops);
	times->static_jump = t.static_jump;
	return err;
}
