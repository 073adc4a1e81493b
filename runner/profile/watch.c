// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the instructions at which breakpoints see a site's misses, and tells their causes.
 *
 * Every miss goes on at the instruction after the site. If no other jump leads there, a
 * breakpoint on it counts exactly, and costs nothing while the calls succeed.
 *
 * If one does, as in "if (x) bpf_tail_call(...);", the site's own checks are watched
 * instead. That is exact too, but traps on every call. If those are too many, the
 * instruction after the site is tried after all. A hit then counts if the registers hold
 * a prog array and a key that would miss, which they could do by chance.
 */
#include <test_progs.h>

#include "helpers/references.h"
#include "memory.h"
#include "watch.h"

#define MAX_KEYS 32 /* of one watch, since keys past the end may be anything */
#define ALL_CAUSES ((1 << NR_CAUSES) - 1)

static const char *const cause_names[NR_CAUSES] = { "empty", "past-the-end", "limit" };

/* Whether a BPF jump may lead to an instruction. One through a register may lead anywhere. */
static bool is_jump_target(const struct bpf_insn *insns, __u32 nr_insns, __u32 target)
{
	const struct bpf_insn *insn;
	int distance;

	for (insn = insns; insn < insns + nr_insns; insn++) {
		if ((BPF_CLASS(insn->code) != BPF_JMP && BPF_CLASS(insn->code) != BPF_JMP32) ||
		    BPF_OP(insn->code) == BPF_CALL || BPF_OP(insn->code) == BPF_EXIT)
			continue;
		distance = insn->code == (BPF_JMP32 | BPF_JA) ? insn->imm : insn->off;
		if (insn->code == (BPF_JMP | BPF_JA | BPF_X) ||
		    insn + 1 + distance == insns + target)
			return true;
	}
	return false;
}

/* Find the addresses of the prog arrays that a program names, in any of its functions. */
static void find_arrays(struct watch *watch, const struct tracker *tracker)
{
	const struct program *program = &tracker->graph->programs[watch->program];
	const struct function *function;
	struct code_reference *found;
	struct named_array array;
	int count, i;
	__u32 known;

	for (function = program->functions; function < program->functions + program->nr_functions;
	     function++) {
		count = references__find(&function->image, program->insns + function->first_insn,
					 function->nr_insns, &found);
		for (i = 0; i < count; i++) {
			array = (struct named_array){ found[i].operand.value, found[i].map_id };
			for (known = 0; known < watch->nr_arrays; known++)
				if (watch->arrays[known].id == array.id)
					break;
			if (found[i].kind == REFERENCE_MAP && known == watch->nr_arrays &&
			    tracker__array(tracker, array.id))
				append(watch->arrays, watch->nr_arrays, array);
		}
		free(found);
	}
}

static void add_watch(struct watches *watches, const struct tracker *tracker, struct watch watch,
		      enum site_point point, unsigned int causes)
{
	const struct jit_image *image =
		&tracker__function(tracker, watch.program, watch.function)->image;

	watch.point = point;
	watch.causes = causes;
	watch.addr = image->addr +
		     arch__frame_reader()->offset_of(image, watch__site(&watch, tracker), point);
	append(watches->items, watches->count, watch);
}

/* Add a site's watches. The shared one comes last, where watches__let_go() looks for it. */
static void add_site(struct watches *watches, const struct tracker *tracker, struct watch watch)
{
	const struct program *program = &tracker->graph->programs[watch.program];
	const struct function *function = &program->functions[watch.function];
	const struct site *site = watch__site(&watch, tracker);

	if (!function->image.addr || site->count_at <= 0)
		return;
	if (!is_jump_target(program->insns + function->first_insn, function->nr_insns,
			    site->insn + 1)) {
		add_watch(watches, tracker, watch, POINT_MISS, ALL_CAUSES);
		return;
	}
	/* A direct site has one key, which is within bounds. */
	if (site->jump == JUMP_DIRECT) {
		add_watch(watches, tracker, watch, POINT_COUNT, ALL_CAUSES);
	} else {
		add_watch(watches, tracker, watch, POINT_COUNT,
			  1 << CAUSE_EMPTY | 1 << CAUSE_LIMIT);
		add_watch(watches, tracker, watch, POINT_BOUNDS, 1 << CAUSE_PAST_THE_END);
	}
	watch.is_shared = true;
	watch.state = WATCH_IN_RESERVE;
	add_watch(watches, tracker, watch, POINT_MISS, 0);
}

void watches__add(struct watches *watches, const struct tracker *tracker, __u32 index)
{
	const struct program *program = &tracker->graph->programs[index];
	struct watch watch = { .program = index };

	for (; watch.function < program->nr_functions; watch.function++)
		for (watch.site = 0; watch.site < program->functions[watch.function].nr_sites;
		     watch.site++)
			add_site(watches, tracker, watch);
}

static bool has_seen(const struct watch *watch, enum cause cause)
{
	__u32 i;

	for (i = 0; i < watch->nr_misses; i++)
		if (watch->misses[i].cause == cause)
			return true;
	return false;
}

void watches__let_go(struct watches *watches, __u32 index)
{
	struct watch *watch = &watches->items[index], *reserve = watch;

	watch->state = WATCH_LET_GO;
	if (watch->point == POINT_MISS)
		return;
	while (!reserve->is_shared)
		reserve++;
	if (reserve->state == WATCH_IN_RESERVE)
		reserve->state = WATCH_READY;
	/*
	 * A program that was entered by a tail call starts with an array and the key of a
	 * filled slot in its registers. That looks just like a miss at the limit, so the
	 * reserve takes that cause over only where it was really seen.
	 */
	reserve->causes |= watch->causes & ~(has_seen(watch, CAUSE_LIMIT) ? 0 : 1 << CAUSE_LIMIT);
}

/*
 * Find the prog array at the address that a hit shows, or return NULL. Blinded code hides its
 * arrays' addresses, so if none matches and the program uses only one array, take that one.
 * A shared watch cannot do so, since its hit need not come from the site at all.
 */
static const struct tracked_array *array_at(struct watch *watch, const struct tracker *tracker,
					    __u64 addr)
{
	const struct program *program = &tracker->graph->programs[watch->program];
	const struct tracked_array *array, *only = NULL;
	__u32 i;

	if (!watch->arrays) {
		watch->arrays = zeroed(0, sizeof(*watch->arrays));
		find_arrays(watch, tracker);
	}
	for (i = 0; i < watch->nr_arrays; i++)
		if (watch->arrays[i].addr == addr)
			return tracker__array(tracker, watch->arrays[i].id);
	for (i = 0; !watch->is_shared && i < program->nr_maps; i++) {
		array = tracker__array(tracker, program->map_ids[i]);
		if (array && only)
			return NULL;
		only = only ?: array;
	}
	return only;
}

static enum cause cause_of(const struct watch *watch, const struct tracked_array *array,
			   struct call_state call)
{
	if (call.key >= array->max_entries)
		return CAUSE_PAST_THE_END;
	if (call.limit == LIMIT_REACHED)
		return CAUSE_LIMIT;
	if (!array->program_ids[call.key])
		return CAUSE_EMPTY;
	if (call.limit == LIMIT_UNSURE)
		return CAUSE_LIMIT;
	/* If the call has certainly missed, the slot was emptied after we last read it. */
	return watch->point == POINT_MISS && !watch->is_shared ? CAUSE_EMPTY : NO_MISS;
}

static struct miss_count *find_count(struct watch *watch, struct miss_count wanted)
{
	struct miss_count *miss;

	for (miss = watch->misses; miss < watch->misses + watch->nr_misses; miss++)
		if (miss->array == wanted.array && miss->cause == wanted.cause &&
		    (!miss->has_key || miss->key == wanted.key))
			return miss;
	wanted.has_key = watch->nr_misses < MAX_KEYS;
	append(watch->misses, watch->nr_misses, wanted);
	return &watch->misses[watch->nr_misses - 1];
}

bool watch__hit(struct watch *watch, const struct tracker *tracker, const __u64 *regs)
{
	const struct function *function = tracker__function(tracker, watch->program,
							    watch->function);
	struct call_state call = arch__frame_reader()->read_call(&function->image,
								 watch__site(watch, tracker),
								 watch->point, regs);
	const struct tracked_array *array = array_at(watch, tracker, call.array);
	struct miss_count *miss;
	enum cause cause;

	if (!array) {
		watch->unread += !watch->is_shared;
		return false;
	}
	cause = cause_of(watch, array, call);
	if (!(watch->causes & 1 << cause))
		return false;
	miss = find_count(watch, (struct miss_count){ array->id, call.key, cause });
	miss->count++;
	if (cause != CAUSE_PAST_THE_END && call.limit != LIMIT_REACHED)
		miss->is_unsure |= call.limit == LIMIT_UNSURE || watch->point != POINT_MISS;
	return true;
}

/* Why a count is only an upper bound, or "". */
static const char *why_at_most(const struct watch *watch, const struct miss_count *miss,
			       const struct tracker *tracker)
{
	if (watch->is_shared)
		return "other code jumps to the instruction after the site, and may look like a miss";
	if (miss->is_unsure && tracker__array(tracker, miss->array)->changed)
		return "the array changed meanwhile, and its slots were only read now and then";
	return "";
}

static void write_watch(const struct watch *watch, const struct tracker *tracker, struct json *json)
{
	const struct miss_count *miss;
	enum cause cause;

	json__open(json, NULL, '{');
	json__number(json, "program", watch->program);
	json__number(json, "function", watch->function);
	json__number(json, "insn", watch__site(watch, tracker)->insn);
	json__number(json, "seconds", (double)watch->watched_ns / 1e9);
	json__bool(json, "let_go", watch->state == WATCH_LET_GO);
	json__number(json, "unread", (double)watch->unread);
	json__open(json, "sees", '[');
	for (cause = 0; cause < NR_CAUSES; cause++)
		if (watch->causes & 1 << cause)
			json__string(json, NULL, cause_names[cause]);
	json__close(json, ']');
	json__open(json, "misses", '[');
	for (miss = watch->misses; miss < watch->misses + watch->nr_misses; miss++) {
		json__open(json, NULL, '{');
		json__number(json, "map", miss->array);
		if (miss->has_key)
			json__number(json, "key", miss->key);
		json__string(json, "why", cause_names[miss->cause]);
		json__number(json, "count", (double)miss->count);
		json__string(json, "at_most", why_at_most(watch, miss, tracker));
		json__close(json, '}');
	}
	json__close(json, ']');
	json__close(json, '}');
}

void watches__write(const struct watches *watches, const struct tracker *tracker, struct json *json)
{
	__u32 i;

	json__open(json, "watches", '[');
	for (i = 0; i < watches->count; i++)
		if (watches->items[i].watched_ns)
			write_watch(&watches->items[i], tracker, json);
	json__close(json, ']');
}

void watches__free(struct watches *watches)
{
	while (watches->count--) {
		free(watches->items[watches->count].arrays);
		free(watches->items[watches->count].misses);
	}
	free(watches->items);
}
