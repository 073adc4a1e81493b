// SPDX-License-Identifier: GPL-2.0
/* Puts stubs in the slots of a loaded object, and runs a packet through it. */
#include <limits.h>
#include <test_progs.h>
#include <zlib.h>

#include "object.h"
#include "tailcall_object.skel.h"

#define MAX_GROWTH 4096 /* of a packet in one run */
/* slot->holds for a marked stub. Its descriptor is closed at once, and the number used again. */
#define HOLDS_MARKER INT_MAX

/* All programs of one array must agree in type, attach type and flags. */
int object__load_stubs(struct object *o)
{
	struct bpf_program *prog;

	o->stubs = tailcall_object__open();
	if (!o->stubs)
		return -errno;
	bpf_object__for_each_program(prog, o->stubs->obj) {
		bpf_program__set_type(prog, o->entry->type);
		bpf_program__set_expected_attach_type(prog, o->entry->attach_type);
		bpf_program__set_flags(prog, o->entry->flags);
	}
	return tailcall_object__load(o->stubs);
}

int object__fill_slot(struct object *o, size_t idx, int prog_fd)
{
	struct object_slot *slot = &o->slots[idx];
	int err;

	if (slot->holds == prog_fd || !slot->map->map)
		return 0;
	if (prog_fd < 0)
		err = bpf_map_delete_elem(bpf_map__fd(slot->map->map), &slot->key);
	else
		err = bpf_map_update_elem(bpf_map__fd(slot->map->map), &slot->key, &prog_fd,
					  BPF_ANY);
	if (!err)
		slot->holds = prog_fd;
	return err;
}

/* Fill a slot with a copy of marked_stop() whose marker is the slot's index. */
int object__mark_slot(struct object *o, size_t idx)
{
	const struct bpf_program *stub = o->stubs->progs.marked_stop;
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .prog_flags = bpf_program__flags(stub),
		    .expected_attach_type = bpf_program__expected_attach_type(stub));
	size_t n = bpf_program__insn_cnt(stub), i;
	struct bpf_insn insns[n];
	int fd, err;

	if (!o->slots[idx].map->map || o->slots[idx].holds == HOLDS_MARKER)
		return 0;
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
		o->slots[idx].holds = HOLDS_MARKER;
	return err;
}

/* What a slot holds in an ordinary run. A program that is not loaded must not be reached. */
int object__own_fd(const struct object *o, size_t idx)
{
	const struct object_program *program = o->slots[idx].program;

	if (program && program->wanted)
		return object_program__fd(program);
	return program ? bpf_program__fd(o->stubs->progs.unexpected) : -1;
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
