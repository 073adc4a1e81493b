// SPDX-License-Identifier: GPL-2.0
/* The rules on what a prog array may hold, and on which programs may share one. */
#include <test_progs.h>

#include "../fuzz/fuzz.h"
#include "sample.h"

static enum answer answer_of(int err)
{
	return err < 0 ? REFUSED : ACCEPTED;
}

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

static enum answer ask_to_put(int array_fd, __u32 key, int prog_fd)
{
	return prog_fd < 0 ? ABSENT : answer_of(bpf_map_update_elem(array_fd, &key, &prog_fd, 0));
}

static enum answer ask_to_create(enum bpf_map_type type, int key_size, int value_size, int inner_fd)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .inner_map_fd = inner_fd);
	int fd = bpf_map_create(type, NULL, key_size, value_size, 1, &opts);

	close_if_open(fd);
	return answer_of(fd);
}

void refusals__updates(void)
{
	int array = sample__new_prog_array(), prog = sample__load(sample__begin(-1));
	const enum bpf_map_type type = BPF_MAP_TYPE_PROG_ARRAY;
	__u32 id, key = 0, past_end = 2;

	refusals__record(ask_to_create(type, 4, 4, 0), ACCEPTED, "a prog array");
	refusals__record(ask_to_create(type, 8, 4, 0), REFUSED, "a prog array with 8-byte keys");
	refusals__record(ask_to_create(type, 4, 8, 0), REFUSED, "a prog array with 8-byte values");
	refusals__record(ask_to_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, array), REFUSED,
			 "a prog array as an inner map");
	refusals__record(ask_to_put(array, past_end - 1, prog), ACCEPTED, "filling the last slot");
	refusals__record(ask_to_put(array, past_end, prog), REFUSED, "filling a slot past the end");
	refusals__record(ask_to_put(array, key, array), REFUSED, "filling a slot with a map");
	refusals__record(answer_of(bpf_map_update_elem(array, &key, &prog, BPF_NOEXIST)), REFUSED,
			 "filling a slot with BPF_NOEXIST");
	refusals__record(answer_of(bpf_map_lookup_elem(array, &key, &id)), REFUSED,
			 "reading an empty slot");
	refusals__record(answer_of(bpf_map_delete_elem(array, &key)), REFUSED,
			 "emptying an empty slot");
	refusals__record(answer_of(bpf_map_delete_elem(array, &past_end)), REFUSED,
			 "emptying a slot past the end");
	ask_to_put(array, key, prog);
	refusals__record(answer_of(bpf_map_lookup_elem(array, &key, &id)), ACCEPTED,
			 "reading a full slot");
	refusals__record(answer_of(bpf_map_delete_elem(array, &key)), ACCEPTED,
			 "emptying a full slot");
	close_if_open(prog);
	close(array);
}

/* A tc program for hooks to attach to. Each of its global functions has a prototype of its own. */
struct target {
	int fd, func_ids[4];
};

enum {
	RETURNING_INT = 1,
	RETURNING_LONG,
	TAIL_CALLING
};

static struct target load_target(void)
{
	struct sample *s = sample__begin(-1);
	struct target target;
	int i;

	for (i = RETURNING_INT; i <= TAIL_CALLING; i++)
		sample__call(s, i);
	for (i = RETURNING_INT; i <= TAIL_CALLING; i++) {
		sample__function(s, i == RETURNING_LONG ? RETURNS_LONG : RETURNS_INT,
				 BTF_FUNC_GLOBAL);
		target.func_ids[i] = s->code.funcs[i].type_id;
	}
	sample__tail_call(s);
	target.fd = sample__load(s);
	return target;
}

static void aim_at(struct sample *s, const struct target *target, int function)
{
	s->opts.attach_prog_fd = target->fd;
	s->opts.attach_btf_id = target->func_ids[function];
}

/* A kind of program. Each but the first is tried with an earlier one that it nearly matches. */
struct kind {
	const char *name, *near;
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	__u32 flags;
	int hooked;  /* which of the target's functions it attaches to */
	int storage; /* which cgroup storage it uses, from 1 */
	bool interpreted;
};

static const struct kind kinds[] = {
	{ "tc", NULL, BPF_PROG_TYPE_SCHED_CLS },
	{ "tc action", "tc", BPF_PROG_TYPE_SCHED_ACT },
	{ "socket filter", "tc", BPF_PROG_TYPE_SOCKET_FILTER },
	{ "raw tracepoint", "tc", BPF_PROG_TYPE_RAW_TRACEPOINT },
	{ "interpreted tc", "tc", BPF_PROG_TYPE_SCHED_CLS, .interpreted = true },
	{ "XDP", "tc", BPF_PROG_TYPE_XDP, BPF_XDP },
	{ "XDP with frags", "XDP", BPF_PROG_TYPE_XDP, BPF_XDP, BPF_F_XDP_HAS_FRAGS },
	{ "XDP for a devmap", "XDP", BPF_PROG_TYPE_XDP, BPF_XDP_DEVMAP },
	{ "XDP for a cpumap", "XDP for a devmap", BPF_PROG_TYPE_XDP, BPF_XDP_CPUMAP },
	{ "cgroup ingress", "tc", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS },
	{ "cgroup egress", "cgroup ingress", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS },
	{ "cgroup with storage", "cgroup ingress", BPF_PROG_TYPE_CGROUP_SKB, .storage = 1 },
	{ "cgroup with other storage", "cgroup with storage", BPF_PROG_TYPE_CGROUP_SKB,
	  .storage = 2 },
	{ "uprobe", "raw tracepoint", BPF_PROG_TYPE_KPROBE },
	{ "sleepable uprobe", "uprobe", BPF_PROG_TYPE_KPROBE, .flags = BPF_F_SLEEPABLE },
	{ "fentry", "tc", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, .hooked = RETURNING_INT },
	{ "fexit", "fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, .hooked = RETURNING_INT },
	{ "fentry on another prototype", "fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY,
	  .hooked = RETURNING_LONG },
};

struct sharing {
	struct target target;
	int storage_fds[2];
};

/* With an array, the program makes a tail call through it. */
static int load_kind(const struct sharing *sharing, const struct kind *kind, int array_fd)
{
	struct sample *s;
	int fd;

	if (kind->interpreted && fuzz__use_jit(false))
		return -EOPNOTSUPP;
	s = sample__begin(array_fd);
	s->type = kind->type;
	s->opts.expected_attach_type = kind->attach_type;
	s->opts.prog_flags = kind->flags;
	s->without_btf = true;
	if (kind->hooked)
		aim_at(s, &sharing->target, kind->hooked);
	if (kind->storage)
		load_wide(&s->code, R0, BPF_PSEUDO_MAP_FD, sharing->storage_fds[kind->storage - 1]);
	if (array_fd >= 0)
		sample__tail_call(s);
	fd = sample__load(s);
	if (kind->interpreted)
		fuzz__use_jit(true);
	return fd;
}

/* Make a program of this kind a user of the array: as a caller, or in a slot. */
static enum answer ask_to_join(const struct sharing *sharing, const struct kind *kind, int array_fd,
			       bool calls)
{
	int fd = load_kind(sharing, kind, calls ? array_fd : -1);
	enum answer answer = calls ? answer_of(fd) : ask_to_put(array_fd, 0, fd);

	close_if_open(fd);
	return answer;
}

/* An array's first user decides for good. Either of the two may be the caller. */
static void record_pair(const struct sharing *sharing, const struct kind *first,
			const struct kind *second)
{
	enum answer answer;
	int array, calls;
	bool fits;

	for (calls = 0; calls <= 1; calls++) {
		array = sample__new_prog_array();
		answer = ABSENT;
		if (ask_to_join(sharing, first, array, !calls) == ACCEPTED)
			answer = ask_to_join(sharing, second, array, calls);
		close(array);
		/* A program that uses no storage and makes no tail call cannot reach the wrong one. */
		fits = first == second || (first->storage && !second->storage && !calls);
		refusals__record(answer, fits ? ACCEPTED : REFUSED,
				 calls ? "%s calling through an array of %s" :
					 "%s in an array that %s calls through",
				 second->name, first->name);
	}
}

void refusals__sharing(void)
{
	struct sharing sharing = { load_target() };
	const struct kind *kind, *near;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(sharing.storage_fds); i++)
		sharing.storage_fds[i] = bpf_map_create(BPF_MAP_TYPE_CGROUP_STORAGE, NULL,
							sizeof(struct bpf_cgroup_storage_key), 8, 0,
							NULL);
	for (kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		record_pair(&sharing, kind, kind);
		for (near = kinds; near < kind; near++) {
			if (strcmp(near->name, kind->near) != 0)
				continue;
			record_pair(&sharing, near, kind);
			record_pair(&sharing, kind, near);
		}
	}
	for (i = 0; i < ARRAY_SIZE(sharing.storage_fds); i++)
		close_if_open(sharing.storage_fds[i]);
	close_if_open(sharing.target.fd);
}

static int load_extension(const struct target *target, int function, bool makes_tail_call)
{
	struct sample *s = sample__begin(-1);

	s->type = BPF_PROG_TYPE_EXT;
	aim_at(s, target, function);
	if (makes_tail_call)
		sample__tail_call(s);
	return sample__load(s);
}

/*
 * A program with an extension must not be in a slot, or a chain could loop through the
 * extension for ever. Each history is a row of steps, and the answer is that to the last:
 * 0 and 1 put the program in that slot, o puts another in slot 0, and d empties slot 0;
 * A and B attach an extension, and a detaches the first.
 */
static const struct {
	const char *steps, *name;
	enum answer latest;
} histories[] = {
	{ "A", "extending a program", ACCEPTED },
	{ "0A", "extending a program in a slot", REFUSED },
	{ "0dA", "extending a program whose slot was emptied", ACCEPTED },
	{ "0oA", "extending a program that was replaced in its slot", ACCEPTED },
	{ "00A", "extending a program that replaced itself in its slot", REFUSED },
	{ "01dA", "extending a program that is left in one of two slots", REFUSED },
	{ "A0", "an extended program in a slot", REFUSED },
	{ "Aa0", "a program in a slot after its extension has gone", ACCEPTED },
	{ "ABa0", "a program in a slot after one of two extensions has gone", REFUSED },
	{ "A0aA", "extending a program again after a slot has refused it", ACCEPTED },
};

static enum answer ask_history(const char *steps)
{
	int array = sample__new_prog_array(), other = sample__load(sample__begin(-1));
	struct target target = load_target();
	enum answer answer = ABSENT;
	int fd, *link, links[2] = { -1, -1 };
	const __u32 first_slot = 0;

	for (; *steps; steps++) {
		switch (*steps) {
		case 'A':
		case 'B':
			fd = load_extension(&target, *steps == 'A' ? RETURNING_INT : TAIL_CALLING,
					    false);
			link = &links[*steps - 'A'];
			*link = fd < 0 ? fd : bpf_raw_tracepoint_open(NULL, fd);
			answer = answer_of(*link);
			close_if_open(fd);
			break;
		case 'a':
			close_if_open(links[0]);
			links[0] = -1;
			break;
		case 'd':
			bpf_map_delete_elem(array, &first_slot);
			break;
		default:
			answer = ask_to_put(array, *steps == '1',
					    *steps == 'o' ? other : target.fd);
		}
	}
	close_if_open(links[0]);
	close_if_open(links[1]);
	close_if_open(target.fd);
	close_if_open(other);
	close(array);
	return answer;
}

void refusals__freplace(void)
{
	int fd, array = sample__new_prog_array();
	struct target target = load_target();
	size_t i;

	for (i = 0; i < ARRAY_SIZE(histories); i++)
		refusals__record(ask_history(histories[i].steps), histories[i].latest, "%s",
				 histories[i].name);

	fd = load_extension(&target, RETURNING_INT, false);
	refusals__record(ask_to_put(array, 0, fd), REFUSED, "an extension in a slot");
	close_if_open(fd);
	fd = load_extension(&target, TAIL_CALLING, true);
	refusals__record(answer_of(fd), ACCEPTED, "a tail call in the extension of a tail caller");
	close_if_open(fd);
	fd = load_extension(&target, RETURNING_INT, true);
	refusals__record(answer_of(fd), REFUSED,
			 "a tail call in the extension of another function");
	close_if_open(fd);
	close_if_open(target.fd);
	close(array);
}
