// SPDX-License-Identifier: GPL-2.0
/* The cost of each stage of a user's own chain, or of two objects in turn. See docs/objects.md. */
#include <test_progs.h>

#include "helpers/capture.h"
#include "helpers/machine.h"
#include "helpers/netns.h"
#include "helpers/object/object.h"
#include "tailcall_object.skel.h"

struct job {
	struct part parts[MAX_OBJECT_FILES];
	struct object objects[MAX_OBJECTS];
	size_t nr_parts, nr_objects;
	struct capture *capture; /* NULL without --packets */
	double budget;
};

#define for_each_object(o, job) \
	for (o = (job)->objects; o < (job)->objects + (job)->nr_objects; o++)

static int read_objects(struct job *job, char *paths)
{
	struct object *o;
	int err = 0;

	while (paths && job->nr_parts < MAX_OBJECT_FILES && !err)
		err = part__read(&job->parts[job->nr_parts++], strsep(&paths, "\n"));
	if (!err)
		err = parts__check_names(job->parts, job->nr_parts);
	if (!err)
		err = objects__join(job->objects, job->parts, job->nr_parts);
	if (err < 0)
		return err;
	job->nr_objects = err;
	for_each_object(o, job) {
		err = object__outline(o);
		if (err)
			return err;
	}
	return 0;
}

/*
 * A guest first loads all programs, of any type. There an object that has nothing to
 * time has still had its answer, unless --entry asked for more.
 */
static int choose_entries(struct job *job)
{
	bool in_guest = machine__is_disposable();
	int err = 0, refusal = 0;
	struct object *o;
	const char *why;

	for_each_object(o, job) {
		if (in_guest)
			refusal = object__check(o, object__verify(o), "load it");
		why = object__choose_entry(o);
		if (why && (!in_guest || getenv(SETTING_ENTRY)))
			object__fail(o, "%s", why);
		else if (why && !refusal)
			object__note("%s: not timed: %s", o->name, why);
		err = why ? -EREPORTED : err;
	}
	if (!err && job->nr_objects == MAX_OBJECTS && job->objects[0].xdp != job->objects[1].xdp)
		return object__fail(&job->objects[1], "it is %s, and %s is not.",
				    job->objects[1].xdp ? "XDP" : "tc", job->objects[0].name);
	return err;
}

static int choose_packets(struct job *job)
{
	struct capture *capture = job->capture;
	struct flow udp = ordinary_flow;
	struct object *o = job->objects;
	static struct packet plain;
	int err;

	udp.protocol = IPPROTO_UDP;
	plain = packet__build(udp);
	if (capture) {
		err = capture__keep_runnable(capture, bpf_program__fd(o->stubs->progs.stop));
		if (err)
			return object__check(o, err, "run the capture");
		capture__describe_omissions(capture, OBJECT_TEST);
	}
	for_each_object(o, job)
		o->packets = capture ? (struct packets){ capture->frames, capture->numbers,
							 capture->nr_frames } :
				       (struct packets){ &plain, NULL, 1 };
	if (job->objects->packets.n)
		return 0;
	summary__skip(OBJECT_TEST, "the capture holds no packet that can be run");
	return -EREPORTED;
}

static int prove_paths(struct object *o, enum run_mode *mode)
{
	enum run_mode own = RUN_IN_A_LOOP;
	int err;

	err = object__check(o, object__find_paths(o), "find its paths");
	if (!err)
		err = object__check(o, object__try_runs(o, &own), "run it");
	object__unload(o);
	if (!err)
		err = object__check(o, object__count_calls(o), "count its tail calls");
	*mode = MAX(*mode, own);
	return err;
}

static int check_same_results(const struct object *a, const struct object *b)
{
	size_t i;

	for (i = 0; i < a->packets.n; i++)
		if (a->outputs[i].result != b->outputs[i].result ||
		    a->outputs[i].digest != b->outputs[i].digest)
			return object__fail(
				b,
				"its results differ from those of %s: packet %lu gets %u and not %u, and leaves %s.",
				a->name, a->packets.numbers ? a->packets.numbers[i] : 1,
				b->outputs[i].result, a->outputs[i].result,
				a->outputs[i].digest == b->outputs[i].digest ? "the same" :
									       "with other bytes");
	return 0;
}

static void measure(struct job *job)
{
	struct figure figure = prog_run__figure(OBJECT_TEST, job->objects->xdp);
	struct object_times times = {};
	struct object *o;
	int err;

	for_each_object(o, job)
		if (object__check(o, object__load_stubs(o), "load stubs of its entry's type"))
			return;
	figure__heading(&figure);
	if (choose_packets(job))
		return;
	for_each_object(o, job)
		if (prove_paths(o, &times.mode))
			return;
	if (job->nr_objects == MAX_OBJECTS &&
	    check_same_results(&job->objects[0], &job->objects[1])) {
		for_each_object(o, job)
			object__describe(o);
		return;
	}

	err = objects__time(job->objects, job->nr_objects, job->budget, &times);
	if (!object__check(job->objects, err, "time it"))
		objects__report(job->objects, job->nr_objects, &times);
	/* Replay neither puts maps back nor warms them, and would take another path. */
	for_each_object(o, job)
		if (!err && times.mode != RUN_FRESH_MAPS && !o->keeps_changes)
			err = object__check(o, object__write_graph(o), "record its code");
	samples__free(&times.runs);
	samples__free(&times.bare_hops);
}

/* bpf_clone_redirect() really sends a test run's packet. In a new namespace it goes nowhere. */
static void measure_in_new_netns(struct job *job)
{
	int ns = netns__create(), way_back = ns < 0 ? ns : netns__enter(ns);

	if (way_back < 0 && !machine__is_disposable())
		summary__skip(
			OBJECT_TEST,
			"it runs in a network namespace of its own, which needs CAP_SYS_ADMIN: %s",
			strerror(-way_back));
	else if (!choose_entries(job))
		measure(job);
	if (way_back >= 0)
		netns__leave(way_back);
	if (ns >= 0)
		close(ns);
}

static void free_job(struct job *job)
{
	struct object *o;

	for_each_object(o, job) {
		object__unload(o);
		tailcall_object__destroy(o->stubs);
		object__free_paths(o);
		object__free_outline(o);
	}
	while (job->nr_parts)
		part__free(&job->parts[--job->nr_parts]);
	capture__close(job->capture);
}

void serial_test_tailcall_object(void)
{
	const char *frames = getenv(SETTING_FRAMES), *files = getenv(SETTING_OBJECT);
	struct settings settings;
	struct job job = {};
	char paths[strlen(files ?: "") + 1];

	if (!files) {
		summary__skip(OBJECT_TEST, "it needs --object FILE.o");
		return;
	}
	if (!settings__load(&settings))
		return;
	job.budget = settings.budget;
	job.capture = frames ? capture__open(frames) : NULL;
	if (frames && !job.capture) {
		PRINT_FAIL("cannot read the packets in %s: %s\n", frames, strerror(errno));
		return;
	}

	memcpy(paths, files, sizeof(paths));
	if (!read_objects(&job, paths))
		measure_in_new_netns(&job);
	free_job(&job);
}
