// SPDX-License-Identifier: GPL-2.0
/* The cost of each stage of a user's own chain, or of two objects in turn. See docs/objects.md. */
#include <ctype.h>
#include <test_progs.h>

#include "helpers/capture.h"
#include "helpers/machine.h"
#include "helpers/netns.h"
#include "helpers/object/object.h"
#include "helpers/settings.h"
#include "helpers/summary.h"

/* The file's name up to its first dot. It goes into case names, which are plain ASCII. */
static void name_object(struct object *o, const struct object *before)
{
	const char *file = strrchr(o->file, '/') ? strrchr(o->file, '/') + 1 : o->file;
	int len = (int)MIN(strcspn(file, "."), NAME_LEN / 2);
	char *c;

	snprintf(o->name, sizeof(o->name), "%.*s", len ?: 6, len ? file : "object");
	for (c = o->name; *c; c++)
		if (!isgraph((unsigned char)*c))
			*c = '_';
	if (before && !strcmp(before->name, o->name))
		snprintf(c, sizeof(o->name) - (c - o->name), "_2");
}

/* object__refuse() has already said what is wrong. */
static bool check(int err, const char *step)
{
	errno = -err;
	if (err != -EINVAL)
		return ASSERT_OK(err, step);
	test__fail();
	return false;
}

static bool prove_paths(struct object *o, enum run_mode *mode)
{
	enum run_mode own;

	if (!check(object__load(o), "load") || !object__is_safe(o) ||
	    !ASSERT_OK(object__load_stubs(o), "load_stubs") ||
	    !ASSERT_OK(object__find_changes(o), "first_runs") ||
	    !ASSERT_OK(object__find_paths(o), "find_paths") ||
	    !ASSERT_OK(object__finest_mode(o, &own), "finest_mode"))
		return false;
	*mode = MAX(*mode, own);
	object__describe(o);
	return true;
}

static bool give_the_same(const struct object *a, const struct object *b)
{
	size_t i;

	if (a->xdp != b->xdp)
		return !object__refuse(b, "it is %s, and %s is not.", b->xdp ? "XDP" : "tc",
				       a->name);
	for (i = 0; i < a->packets.n; i++)
		if (a->outputs[i].result != b->outputs[i].result ||
		    a->outputs[i].digest != b->outputs[i].digest)
			return !object__refuse(
				b,
				"its results differ from those of %s: packet %lu gets %u and not %u, and leaves %s.",
				a->name, a->packets.numbers ? a->packets.numbers[i] : 1,
				b->outputs[i].result, a->outputs[i].result,
				a->outputs[i].digest == b->outputs[i].digest ? "the same" :
									       "with other bytes");
	return true;
}

static void measure(struct object *objects, size_t n, double budget)
{
	struct object_times times = {};
	size_t i;

	for (i = 0; i < n; i++)
		if (!check(object__open(&objects[i]), "open"))
			return;
	if (!check(object__check_names(objects, n), "options"))
		return;
	for (i = 0; i < n; i++)
		if (!prove_paths(&objects[i], &times.mode))
			return;
	if (n == MAX_OBJECTS && !give_the_same(&objects[0], &objects[1]))
		return;
	for (i = 0; i < n; i++)
		object__unload(&objects[i]);

	if (check(objects__time(objects, n, budget, &times), "time"))
		objects__report(objects, n, &times);
	/* Replay does not put maps back, and would take another path. */
	for (i = 0; i < n && times.bare_hops.nr_loads && times.mode != RUN_FRESH_MAPS; i++)
		if (!objects[i].changes_too_much && check(object__load(&objects[i]), "load"))
			ASSERT_OK(object__write_graph(&objects[i]), "write_graph");
	samples__free(&times.runs);
	samples__free(&times.bare_hops);
}

/* A test run's packet can be sent on, by bpf_clone_redirect(). In there it has nowhere to go. */
static void measure_apart(struct object *objects, size_t n, double budget)
{
	int ns = netns__create(), way_back = ns < 0 ? ns : netns__enter(ns);

	if (way_back >= 0 || machine__is_disposable())
		measure(objects, n, budget);
	else
		summary__skip(
			OBJECT_TEST,
			"it runs in a network namespace of its own, which needs CAP_SYS_ADMIN: %s",
			strerror(-way_back));
	if (way_back >= 0)
		netns__leave(way_back);
	if (ns >= 0)
		close(ns);
}

void serial_test_tailcall_object(void)
{
	const char *frames = getenv(SETTING_FRAMES);
	char *list, *files = getenv(SETTING_OBJECT);
	struct object objects[MAX_OBJECTS] = {};
	struct flow udp = ordinary_flow;
	struct capture *capture = NULL;
	struct settings settings;
	struct packets packets;
	struct packet plain;
	size_t n = 0;

	if (!files) {
		summary__skip(OBJECT_TEST, "it needs --object FILE.o");
		return;
	}
	if (!settings__load(&settings))
		return;
	udp.protocol = IPPROTO_UDP;
	plain = packet__build(udp);
	packets = (struct packets){ &plain, NULL, 1 };
	if (frames) {
		capture = capture__open(frames);
		if (!ASSERT_OK_PTR(capture, "$" SETTING_FRAMES))
			return;
		packets = (struct packets){ capture->frames, capture->numbers, capture->nr_frames };
		summary__introduce();
		capture__describe_omissions(capture, OBJECT_TEST);
	}

	list = files = strdup(files);
	for (; list && n < MAX_OBJECTS; n++) {
		objects[n] = (struct object){ .file = strsep(&list, "\n"), .packets = packets };
		name_object(&objects[n], n ? &objects[n - 1] : NULL);
	}
	if (packets.n)
		measure_apart(objects, n, settings.budget);
	else
		summary__skip(OBJECT_TEST, "the capture holds no packet that can be run");
	while (n--)
		object__free(&objects[n]);
	free(files);
	capture__close(capture);
}
