// SPDX-License-Identifier: GPL-2.0
/* The slots of a loaded object, and the stubs that take their programs' places. */
#include <limits.h>
#include <test_progs.h>
#include <zlib.h>

#include "../../progs/tailcall_object.h"
#include "../settings.h"
#include "object.h"
#include "tailcall_object.skel.h"

#define MAX_EMPTY_SLOTS 256 /* of one array, that are watched for a miss */
#define MAX_GROWTH 4096	    /* of a packet */

static const char *program_with_id(const struct bpf_object *obj, __u32 id)
{
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, obj)
		if (bpf_program__autoload(prog) && graph__id_of(bpf_program__fd(prog)) == id)
			return bpf_program__name(prog);
	return "";
}

static int add_slots(struct object *o, const struct bpf_map *map)
{
	struct object_slot *slot;
	__u32 key, id, empty = 0;
	bool filled;

	for (key = 0; key < bpf_map__max_entries(map); key++) {
		filled = !bpf_map_lookup_elem(bpf_map__fd(map), &key, &id);
		if (!filled && ++empty > MAX_EMPTY_SLOTS) {
			o->slots_left_out = true;
			continue;
		}
		slot = reallocarray(o->slots, o->nr_slots + 1, sizeof(*slot));
		if (!slot)
			return -ENOMEM;
		o->slots = slot;
		slot += o->nr_slots++;
		*slot = (struct object_slot){ .key = key };
		snprintf(slot->map, NAME_LEN, "%s", bpf_map__name(map));
		snprintf(slot->program, NAME_LEN, "%s", filled ? program_with_id(o->obj, id) : "");
	}
	return 0;
}

int object__find_slots(struct object *o)
{
	struct bpf_map *map;
	int err = 0;

	bpf_object__for_each_map(map, o->obj)
		if (!err && bpf_map__type(map) == BPF_MAP_TYPE_PROG_ARRAY)
			err = add_slots(o, map);
	return err;
}

static bool is_in_a_slot(const struct object *o, const struct bpf_program *prog)
{
	size_t i;

	for (i = 0; i < o->nr_slots; i++)
		if (!strcmp(o->slots[i].program, bpf_program__name(prog)))
			return true;
	return false;
}

/* Those that no slot holds, or all. Returns how many, and the last. */
static size_t list_programs(const struct object *o, bool all, char *list, size_t size,
			    struct bpf_program **last)
{
	struct bpf_program *prog;
	size_t n = 0;

	*list = '\0';
	bpf_object__for_each_program(prog, o->obj) {
		if (!bpf_program__autoload(prog) || (!all && is_in_a_slot(o, prog)))
			continue;
		snprintf(list + strlen(list), size - strlen(list), "%s%s", n++ ? ", " : "",
			 bpf_program__name(prog));
		*last = prog;
	}
	return n;
}

int object__find_entry(struct object *o)
{
	const char *name = getenv(SETTING_ENTRY);
	struct bpf_program *entry;
	char list[2048];
	size_t n = 1;

	entry = name ? bpf_object__find_program_by_name(o->obj, name) : NULL;
	if (!entry)
		n = list_programs(o, false, list, sizeof(list), &entry);
	if (!n)
		n = list_programs(o, true, list, sizeof(list), &entry);
	if (n != 1)
		return object__refuse(
			o,
			"the entry could be any of: %s.\n"
			"Name it with --entry, and fill slots with --slot MAP:KEY=PROGRAM.",
			list);
	snprintf(o->entry, sizeof(o->entry), "%s", bpf_program__name(entry));
	o->xdp = bpf_program__type(entry) == BPF_PROG_TYPE_XDP;
	return 0;
}

/* All programs of one array must agree in type, attach type and flags. */
int object__load_stubs(struct object *o)
{
	const struct bpf_program *entry = bpf_object__find_program_by_name(o->obj, o->entry);
	struct bpf_program *prog;

	o->stubs = tailcall_object__open();
	if (!o->stubs)
		return -errno;
	bpf_object__for_each_program(prog, o->stubs->obj) {
		bpf_program__set_type(prog, bpf_program__type(entry));
		bpf_program__set_expected_attach_type(prog,
						      bpf_program__expected_attach_type(entry));
		bpf_program__set_flags(prog, bpf_program__flags(entry));
	}
	return tailcall_object__load(o->stubs);
}

int object__fill_slot(struct object *o, size_t idx, int prog_fd)
{
	struct object_slot *slot = &o->slots[idx];
	int err;

	if (slot->holds == prog_fd)
		return 0;
	if (prog_fd < 0)
		err = bpf_map_delete_elem(slot->map_fd, &slot->key);
	else
		err = bpf_map_update_elem(slot->map_fd, &slot->key, &prog_fd, BPF_ANY);
	if (!err)
		slot->holds = prog_fd;
	return err;
}

/* With a copy of marked_stop() whose marker is the slot's index. */
int object__mark_slot(struct object *o, size_t idx)
{
	const struct bpf_program *stub = o->stubs->progs.marked_stop;
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .prog_flags = bpf_program__flags(stub),
		    .expected_attach_type = bpf_program__expected_attach_type(stub));
	size_t n = bpf_program__insn_cnt(stub), i;
	struct bpf_insn insns[n];
	int fd, err;

	memcpy(insns, bpf_program__insns(stub), sizeof(insns));
	for (i = 0; i < n; i++)
		if (insns[i].imm == OBJECT_MARKER)
			insns[i].imm = (__s32)idx;
	fd = bpf_prog_load(bpf_program__type(stub), "marked_stop", "GPL", insns, n, &opts);
	if (fd < 0)
		return fd;
	err = object__fill_slot(o, idx, fd);
	close(fd);
	if (!err)
		o->slots[idx].holds = INT_MAX; /* the descriptor's number will be used again */
	return err;
}

int object__run(const struct object *o, int prog_fd, size_t packet, int repeat,
		struct run_output *out)
{
	static __u8 after[ETH_FRAME_LEN + MAX_GROWTH];
	const struct packet *frame = &o->packets.frames[packet];
	LIBBPF_OPTS(bpf_test_run_opts, opts, .data_in = frame->bytes, .data_size_in = frame->len,
		    .data_out = after, .data_size_out = sizeof(after), .repeat = repeat);
	int err = bpf_prog_test_run_opts(prog_fd, &opts);

	if (err)
		return err;
	*out = (struct run_output){
		.result = opts.retval,
		.digest = crc32(0, after, opts.data_size_out),
		.rewrote = opts.data_size_out != frame->len ||
			   memcmp(after, frame->bytes, frame->len) != 0,
	};
	return 0;
}
