// SPDX-License-Identifier: GPL-2.0
/*
 * Counts the tail calls of each run, and those that fail. A stub cannot: it would use up
 * calls of its own. So one load, which is never timed, has a counter around each tail call.
 */
#include <test_progs.h>

#include "object.h"
#include "tailcall_object.skel.h"

#define COUNTER_LEN 5 /* instructions */

static bool is_tail_call(const struct bpf_insn *insn)
{
	return insn->code == (BPF_JMP | BPF_CALL) && !insn->src_reg &&
	       insn->imm == BPF_FUNC_tail_call;
}

/* It uses only r4 and r5, which hold nothing before a tail call or after one that failed. */
static struct bpf_insn *add_counter(struct bpf_insn *to, int map_fd, bool failed)
{
	const struct bpf_insn counter[COUNTER_LEN] = {
		{ BPF_LD | BPF_IMM | BPF_DW, BPF_REG_4, BPF_PSEUDO_MAP_VALUE, 0, map_fd },
		{},
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_5, 0, 0, 1 },
		{ BPF_STX | BPF_XADD | BPF_W, BPF_REG_4, BPF_REG_5,
		  failed ? offsetof(struct object_hits, failures) :
			   offsetof(struct object_hits, tries) },
		{ BPF_ST | BPF_MEM | BPF_W, BPF_REG_4, 0, offsetof(struct object_hits, last_failed),
		  failed },
	};

	memcpy(to, counter, sizeof(counter));
	return to + COUNTER_LEN;
}

/* Make a jump, a call or a callback's address lead to where its target has moved. */
static int retarget(struct bpf_insn *insn, size_t at, const __u32 *moved, size_t n)
{
	__u8 class = BPF_CLASS(insn->code), op = BPF_OP(insn->code);
	bool in_imm = insn->code == (BPF_JMP32 | BPF_JA) ||
		      (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL) ||
		      (insn->code == (BPF_LD | BPF_IMM | BPF_DW) &&
		       insn->src_reg == BPF_PSEUDO_FUNC);
	size_t target = at + 1 + (in_imm ? insn->imm : insn->off);
	long distance;

	if (!in_imm &&
	    ((class != BPF_JMP && class != BPF_JMP32) || op == BPF_CALL || op == BPF_EXIT))
		return 0;
	if (target >= n)
		return -ERANGE;
	distance = (long)moved[target] - moved[at] - 1;
	if (in_imm)
		insn->imm = (__s32)distance;
	else
		insn->off = (__s16)distance;
	return in_imm || insn->off == distance ? 0 : -ERANGE;
}

/* libbpf calls this just before it loads a program, when the subprograms have been appended. */
static int add_counters(struct bpf_program *prog, struct bpf_prog_load_opts *opts, long map_fd)
{
	size_t n = bpf_program__insn_cnt(prog), i;
	const struct bpf_insn *old = bpf_program__insns(prog);
	__u32 *moved = calloc(n + 1, sizeof(*moved));
	struct bpf_insn *insns = NULL, *to;
	struct bpf_func_info *function;
	int err = 0;

	for (i = 0; moved && i < n; i++)
		moved[i + 1] = moved[i] + 1 + (is_tail_call(&old[i]) ? 2 * COUNTER_LEN : 0);
	to = insns = moved ? calloc(moved[n] + 1, sizeof(*insns)) : NULL;
	if (!insns)
		err = -ENOMEM;
	for (i = 0; i < n && !err; i++) {
		if (is_tail_call(&old[i]))
			to = add_counter(to, (int)map_fd, false);
		*to = old[i];
		err = retarget(to++, i, moved, n);
		if (is_tail_call(&old[i]))
			to = add_counter(to, (int)map_fd, true);
	}
	for (i = 0; i < opts->func_info_cnt && !err; i++) {
		function = (void *)((char *)opts->func_info + i * opts->func_info_rec_size);
		function->insn_off = moved[MIN(function->insn_off, n)];
	}
	opts->line_info = NULL;
	opts->line_info_cnt = opts->line_info_rec_size = 0;
	if (!err)
		err = bpf_program__set_insns(prog, insns, moved[n]);
	free(insns);
	free(moved);
	return err;
}

static int load_with_counters(struct object *o)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, opts, .cookie = bpf_map__fd(o->stubs->maps.hits),
		    .prog_prepare_load_fn = add_counters);
	const struct object_program *program;
	int handlers[o->nr_programs], err = 0;
	static int keeper;
	size_t n = 0;

	/* Before 1.3, libbpf keeps a freed pointer once its last handler is gone. So one stays. */
	if (keeper <= 0)
		keeper = libbpf_register_prog_handler("tailcost/unused", BPF_PROG_TYPE_UNSPEC, 0,
						      NULL);
	if (keeper < 0)
		return keeper;
	for (program = o->programs; program < o->programs + o->nr_programs && !err; program++) {
		if (!program->wanted)
			continue;
		handlers[n] = libbpf_register_prog_handler(program->code->section, program->type,
							   program->attach_type, &opts);
		err = MIN(handlers[n], 0);
		n += !err;
	}
	if (!err)
		err = object__load(o, LOAD_TO_COUNT);
	while (n--)
		libbpf_unregister_prog_handler(handlers[n]);
	return err;
}

static int count_on_path(struct object *o, struct path *path)
{
	struct call_counts *counts = &path->calls;
	struct object_hits hits;
	struct run_output out;
	unsigned int calls;
	bool cut_off;
	size_t i;
	int err;

	*counts = (struct call_counts){ .known = true, .fewest = ~0U };
	for (i = 0; i < path->nr_packets; i++) {
		err = object__run_and_count(o, path->packets[i], 1, &out, &hits);
		if (err)
			return err;
		/* This is a fresh load, so it also proves the path that the stubs found. */
		calls = hits.tries - hits.failures;
		if (out.result != path->result || calls + 1 < path->nr_stages)
			return object__fail_as_unsteady(o);
		cut_off = calls >= MAX_TAIL_CALLS && hits.last_failed;
		counts->fewest = MIN(counts->fewest, calls);
		counts->most = MAX(counts->most, calls);
		counts->failed = MAX(counts->failed, hits.failures - cut_off);
		counts->cut_off += cut_off;
	}
	return 0;
}

/*
 * The counts stay unknown if the counters do not load: before 5.2 they cannot address a
 * map's value, and they may take a program past one of the verifier's limits.
 */
int object__count_calls(struct object *o)
{
	int err = load_with_counters(o);
	size_t i;

	if (err)
		return err == -EREPORTED ? err : 0;
	err = object__warm_maps(o);
	for (i = 0; i < object__nr_timed_paths(o) && !err; i++)
		err = count_on_path(o, &o->paths[i]);
	object__unload(o);
	return err;
}
