// SPDX-License-Identifier: GPL-2.0
/* Puts an object's paths into words, and says what makes a stage unlike its run in production. */
#include <fnmatch.h>
#include <linux/pkt_cls.h>
#include <test_progs.h>

#include "../machine.h"
#include "object.h"

#define MAX_LISTED 3

static const char *result_name(const struct object *o, __u32 result)
{
	static const char *const xdp[] = { "XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX",
					   "XDP_REDIRECT" };
	static const char *const tc[] = {
		[TC_ACT_OK] = "TC_ACT_OK",
		[TC_ACT_SHOT] = "TC_ACT_SHOT",
		[TC_ACT_PIPE] = "TC_ACT_PIPE",
		[TC_ACT_STOLEN] = "TC_ACT_STOLEN",
		[TC_ACT_REDIRECT] = "TC_ACT_REDIRECT",
	};
	static char number[16];

	if (o->xdp && result < ARRAY_SIZE(xdp))
		return xdp[result];
	if (!o->xdp && result < ARRAY_SIZE(tc) && tc[result])
		return tc[result];
	snprintf(number, sizeof(number), "%d", (int)result);
	return number;
}

/* The most common path has the object's own name. */
const char *object__path_name(const struct object *o, size_t path, char buf[CASE_NAME_LEN])
{
	snprintf(buf, CASE_NAME_LEN, path ? "%s/path%zu" : "%s", o->name, path + 1);
	return buf;
}

static void describe_misses(const struct object *o, const struct path *path, const char *name)
{
	const struct object_slot *slot;
	unsigned int i;

	for (i = 0; i < path->nr_misses; i++) {
		slot = &o->slots[path->misses[i].slot];
		object__note("%s: MISS: %s tries %s[%u], which is empty, and goes on without it.",
			     name, path->stages[path->misses[i].stage].program->code->name,
			     slot->map->name, slot->key);
	}
	if (path->calls.failed > path->nr_misses)
		object__note(
			"%s: MISS: %u of a run's tail calls fail%s. A call fails if its slot is "
			"empty, if its key is past the array's end, or at the kernel's limit, "
			"toward which an empty slot counts before 6.12.",
			name, path->calls.failed, path->nr_misses ? " in all" : "");
}

/* Said only of a chain that loops or reaches the limit: else the path shows its length. */
static void describe_length(const struct path *path, const char *name)
{
	const struct call_counts *calls = &path->calls;
	struct names repeated = {};
	char text[2400] = "";
	unsigned int i;

	for (i = 0; i < path->nr_stages; i++)
		if (path->stages[i].visits > 1)
			names__add(&repeated, path->stages[i].program->code->name);
	if (repeated.n)
		APPEND_TEXT(text, " loops through %s, and", names__join(&repeated, MAX_STAGES));
	else if (path->nr_stages < MAX_STAGES && calls->most < path->nr_stages)
		return;

	if (!calls->known)
		APPEND_TEXT(
			text,
			" may be cut off by the kernel's limit of %d calls: they could not be counted.",
			MAX_TAIL_CALLS);
	else if (calls->cut_off == path->nr_packets)
		APPEND_TEXT(
			text,
			" is cut off at the kernel's limit of %d calls: it tries one more, which fails.",
			MAX_TAIL_CALLS);
	else if (calls->cut_off)
		APPEND_TEXT(
			text,
			" makes %u or more tail calls. %zu of its packets are cut off at the kernel's limit of %d calls.",
			calls->fewest, calls->cut_off, MAX_TAIL_CALLS);
	else if (calls->fewest < calls->most)
		APPEND_TEXT(text, " makes %u to %u tail calls.", calls->fewest, calls->most);
	else
		APPEND_TEXT(text, " makes %u tail calls.", calls->most);
	object__note("%s: the chain%s%s", name, text,
		     repeated.n ? " A stage lasts until a new slot is reached." : "");
	names__free(&repeated);
}

static void describe_path(const struct object *o, size_t p)
{
	char name[CASE_NAME_LEN], way[MAX_STAGES * NAME_LEN] = "", share[96] = "";
	const struct path *path = &o->paths[p];
	unsigned int i;

	for (i = 0; i < path->nr_stages; i++)
		APPEND_TEXT(way, "%s%s", i ? " > " : "", path->stages[i].program->code->name);
	if (o->packets.numbers)
		APPEND_TEXT(share, ", %zu of %zu packets (%.1f%%), from no. %lu", path->nr_packets,
			    o->packets.n, 100.0 * (double)path->nr_packets / (double)o->packets.n,
			    o->packets.numbers[path->packets[0]]);
	object__note("%s%s: %s: %s", object__path_name(o, p, name), share, way,
		     result_name(o, path->result));
	describe_misses(o, path, name);
	describe_length(path, name);
}

void object__describe(const struct object *o)
{
	size_t i, left_out = 0;

	for (i = 0; i < o->nr_paths; i++) {
		if (i < MAX_TIMED_PATHS)
			describe_path(o, i);
		else
			left_out += o->paths[i].nr_packets;
	}
	if (left_out)
		object__note("%s: %zu packets take %zu rarer paths, and count only in the mean.",
			     o->name, left_out, o->nr_paths - MAX_TIMED_PATHS);
	for (i = 0; i < o->nr_parts; i++)
		if (o->parts[i]->file.slots_are_guessed)
			object__note(
				"%s: the slots of %s were filled by the numbers in its sections' names.",
				o->name, o->parts[i]->name);
	if (o->keeps_changes)
		object__note(
			"%s: its runs change more in its maps than can be put back. So the paths "
			"are those of packets that have been seen once before.",
			o->name);
}

/* Our namespace has no route, socket, connection, tunnel or device, and nobody reads events. */
static bool can_only_fail(const char *call)
{
	static const char *const patterns[] = {
		"bpf_fib_lookup",	  "bpf_sk*_lookup_*",	"bpf_*_ct_lookup",
		"bpf_perf_event_output",  "bpf_clone_redirect", "bpf_skb_get_tunnel_*",
		"bpf_skb_get_xfrm_state", "bpf_xdp_metadata_*",
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(patterns); i++)
		if (!fnmatch(patterns[i], call, 0))
			return true;
	return false;
}

/* This goes by the stage's whole program, so the path need not pass the call or the lookup. */
const char *stage__caveat(const struct object *o, const struct stage *stage)
{
	struct names failing = {}, empty = {}, growing = {};
	const struct code *code = stage->program->code;
	const struct object_map *map;
	static char text[1024];
	size_t i;

	for (i = 0; i < code->calls.n; i++)
		if (can_only_fail(code->calls.items[i]))
			names__add(&failing, code->calls.items[i]);
	for (i = 0; i < code->maps.n; i++) {
		map = object__find_map(o, stage->program->part, code->maps.items[i]);
		if (map && map->stays_empty)
			names__add(&empty, map->name);
		if (map && map->fills_up)
			names__add(&growing, map->name);
	}

	*text = '\0';
	if (failing.n)
		APPEND_TEXT(text, "; can only miss here: %s", names__join(&failing, MAX_LISTED));
	if (empty.n)
		APPEND_TEXT(text, "; empty maps: %s", names__join(&empty, MAX_LISTED));
	if (growing.n)
		APPEND_TEXT(text, "; may fill up: %s", names__join(&growing, MAX_LISTED));
	if (code__prints(code) && !machine__is_disposable())
		APPEND_TEXT(text, "; without its bpf_printk()");
	names__free(&failing);
	names__free(&empty);
	names__free(&growing);
	return *text ? text + strlen("; ") : NULL;
}
