// SPDX-License-Identifier: GPL-2.0
/* The verifier's rules on where a tail call may stand, and on what may come after it. */
#include <stddef.h>
#include <test_progs.h>

#include "sample.h"

#define MOST_SITES 1024

/* Where a sample's tail call is, as seen from the function that is being written. */
enum place {
	HERE,
	IN_STATIC,
	IN_GLOBAL,
	NR_PLACES
};

static const char *const place_names[] = { "in the same function", "in a static subprogram",
					   "in a global subprogram" };

static void reach_tail_call(struct sample *s, enum place place)
{
	if (place == HERE)
		sample__tail_call(s);
	else
		sample__call(s, s->code.nr_funcs);
}

/* Add the function that reach_tail_call() has called. */
static void add_tail_caller(struct sample *s, enum place place)
{
	if (place == HERE)
		return;
	sample__function(s, RETURNS_INT, place == IN_GLOBAL ? BTF_FUNC_GLOBAL : BTF_FUNC_STATIC);
	sample__tail_call(s);
}

/* Something that a program takes and must give back. A tail call that is made never returns. */
struct resource {
	const char *name;
	/* A subprogram's tail call returns to the holder, so the newest kernel allows some. */
	enum place allowed_from;
	void (*take)(struct sample *s), (*give_back)(struct sample *s);
	const char *taking_kfunc, *giving_kfunc;
};

static void reserve_record(struct sample *s)
{
	struct bpf_code *code = &s->code;

	load_wide(code, R1, BPF_PSEUDO_MAP_FD,
		  sample__map(s, BPF_MAP_TYPE_RINGBUF, 0, 0, getpagesize(), NULL));
	alu(code, BPF_MOV, R2, 8);
	alu(code, BPF_MOV, R3, 0);
	call_helper(code, BPF_FUNC_ringbuf_reserve);
	emit(code, BPF_JMP | BPF_JNE | BPF_K, R0, 0, 1, 0);
	emit(code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
	move(code, R7, R0);
}

static void discard_record(struct sample *s)
{
	move(&s->code, R1, R7);
	alu(&s->code, BPF_MOV, R2, 0);
	call_helper(&s->code, BPF_FUNC_ringbuf_discard);
}

static void lock(struct sample *s)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .btf_key_type_id = s->type_ids[RETURNS_INT]);
	int lock_id = btf__add_struct(s->btf, "bpf_spin_lock", 4);

	btf__add_field(s->btf, "val", s->type_ids[RETURNS_INT], 0, 0);
	opts.btf_value_type_id = btf__add_struct(s->btf, "locked", 4);
	btf__add_field(s->btf, "lock", lock_id, 0, 0);
	opts.btf_fd = sample__upload_btf(s->btf);
	load_wide(&s->code, R7, BPF_PSEUDO_MAP_VALUE,
		  (__u32)sample__map(s, BPF_MAP_TYPE_ARRAY, 4, 4, 1, &opts));
	close(opts.btf_fd);
	move(&s->code, R1, R7);
	call_helper(&s->code, BPF_FUNC_spin_lock);
}

static void unlock(struct sample *s)
{
	move(&s->code, R1, R7);
	call_helper(&s->code, BPF_FUNC_spin_unlock);
}

/* These are the arguments of bpf_iter_num_new(). The other kfuncs take the first, or none. */
static void point_to_stack(struct sample *s)
{
	move(&s->code, R1, FP);
	alu(&s->code, BPF_ADD, R1, -8);
	alu(&s->code, BPF_MOV, R2, 0);
	alu(&s->code, BPF_MOV, R3, 1);
}

static const struct resource resources[] = {
	{ "a reserved record", IN_STATIC, reserve_record, discard_record },
	{ "a spin lock", NR_PLACES, lock, unlock },
	{ "the RCU read lock", IN_GLOBAL, point_to_stack, point_to_stack, "bpf_rcu_read_lock",
	  "bpf_rcu_read_unlock" },
	{ "preemption off", IN_GLOBAL, point_to_stack, point_to_stack, "bpf_preempt_disable",
	  "bpf_preempt_enable" },
	{ "interrupts off", IN_GLOBAL, point_to_stack, point_to_stack, "bpf_local_irq_save",
	  "bpf_local_irq_restore" },
	{ "an iterator", IN_STATIC, point_to_stack, point_to_stack, "bpf_iter_num_new",
	  "bpf_iter_num_destroy" },
};

static enum answer ask_held(const struct resource *resource, enum place place, bool still_held)
{
	struct sample *s = sample__begin(-1);

	resource->take(s);
	if (resource->taking_kfunc)
		sample__call_kfunc(s, resource->taking_kfunc);
	if (still_held)
		reach_tail_call(s, place);
	resource->give_back(s);
	if (resource->giving_kfunc)
		sample__call_kfunc(s, resource->giving_kfunc);
	if (!still_held)
		reach_tail_call(s, place);
	add_tail_caller(s, place);
	return sample__ask(s);
}

void refusals__held(void)
{
	const struct resource *each;
	enum place place;

	for (each = resources; each < resources + ARRAY_SIZE(resources); each++) {
		refusals__record(ask_held(each, HERE, false), ACCEPTED, "a tail call after %s",
				 each->name);
		for (place = HERE; place < NR_PLACES; place++)
			refusals__record(ask_held(each, place, true),
					 place >= each->allowed_from ? ACCEPTED : REFUSED,
					 "holding %s, a tail call %s", each->name,
					 place_names[place]);
	}
}

static enum answer ask_callback(enum bpf_func_id helper, enum place place, bool inside)
{
	struct sample *s = sample__begin(-1);

	if (!inside)
		sample__call(s, 2);
	sample__call_back(s, helper, 1, 1);
	sample__callback(s, helper);
	if (inside)
		reach_tail_call(s, place);
	add_tail_caller(s, place);
	return sample__ask(s);
}

/*
 * Ask about a tail call under an exception callback, or beside one. That callback gets no context
 * to make a tail call with, so the call stands in dead code. The newest kernel refuses it even so.
 */
static enum answer ask_exception_callback(bool inside)
{
	struct sample *s = sample__begin(-1);
	struct bpf_code *code = &s->code;
	int jump, proto;

	if (!inside)
		sample__call(s, 2);
	load(code, BPF_W, R1, R6, 0);
	jump = emit(code, BPF_JMP | BPF_JNE | BPF_K, R1, 0, 0, 0);
	sample__call_kfunc(s, "bpf_throw");
	set_jump_target(code, jump);

	sample__function(s, RETURNS_INT, BTF_FUNC_GLOBAL);
	proto = btf__add_func_proto(s->btf, s->type_ids[RETURNS_INT]);
	btf__add_func_param(s->btf, "cookie", s->type_ids[RETURNS_LONG]);
	code->funcs[1].type_id = btf__add_func(s->btf, "handler", BTF_FUNC_GLOBAL, proto);
	btf__add_decl_tag(s->btf, "exception_callback:handler", code->funcs[0].type_id, -1);
	alu(code, BPF_MOV, R0, 0);
	jump = emit(code, BPF_JMP | BPF_JEQ | BPF_K, R0, 0, 0, 0);
	if (inside)
		sample__call(s, 2);
	set_jump_target(code, jump);
	add_tail_caller(s, IN_STATIC);
	return sample__ask(s);
}

void refusals__callbacks(void)
{
	static const struct {
		const char *name;
		enum bpf_func_id id;
	} helpers[] = {
		{ "bpf_loop()", BPF_FUNC_loop },
		{ "bpf_for_each_map_elem()", BPF_FUNC_for_each_map_elem },
	};
	enum place place;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(helpers); i++) {
		refusals__record(ask_callback(helpers[i].id, IN_STATIC, false), ACCEPTED,
				 "a tail call beside a callback of %s", helpers[i].name);
		for (place = HERE; place < NR_PLACES; place++)
			refusals__record(ask_callback(helpers[i].id, place, true), REFUSED,
					 "from a callback of %s, a tail call %s", helpers[i].name,
					 place_names[place]);
	}
	refusals__record(ask_exception_callback(false), ACCEPTED,
			 "a tail call beside an exception callback");
	refusals__record(ask_exception_callback(true), REFUSED,
			 "a tail call under an exception callback");
}

static enum answer ask_return_type(enum returns returns, bool with_btf, bool makes_tail_call)
{
	struct sample *s = sample__begin(-1);

	s->without_btf = !with_btf;
	sample__call(s, 1);
	if (!makes_tail_call)
		sample__tail_call(s);
	sample__function(s, returns, BTF_FUNC_STATIC);
	if (makes_tail_call)
		sample__tail_call(s);
	return sample__ask(s);
}

/* A cgroup program must return 0 or 1, and the target of a tail call may return anything. */
static enum answer ask_passed_on(bool passes_on)
{
	struct sample *s = sample__begin(-1);

	s->type = BPF_PROG_TYPE_CGROUP_SKB;
	reach_tail_call(s, IN_STATIC);
	if (passes_on) {
		emit(&s->code, BPF_JMP | BPF_JEQ | BPF_K, R0, 0, 1, 0);
		emit(&s->code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
	}
	add_tail_caller(s, IN_STATIC);
	return sample__ask(s);
}

void refusals__return_types(void)
{
	static const char *const names[] = { "int", "long", "an enum", "void", "a pointer" };
	enum returns returns;

	for (returns = 0; returns < NR_RETURNS; returns++) {
		refusals__record(ask_return_type(returns, true, true),
				 returns < RETURNS_VOID ? ACCEPTED : REFUSED,
				 "a tail call in a subprogram that returns %s", names[returns]);
		refusals__record(ask_return_type(returns, true, false), ACCEPTED,
				 "a tail call beside a subprogram that returns %s", names[returns]);
	}
	refusals__record(ask_return_type(RETURNS_INT, false, true), REFUSED,
			 "a tail call in a subprogram without BTF");
	refusals__record(ask_return_type(RETURNS_INT, false, false), ACCEPTED,
			 "a tail call beside a subprogram without BTF");
	refusals__record(ask_passed_on(false), ACCEPTED,
			 "a cgroup program that drops a tail-calling subprogram's result");
	refusals__record(ask_passed_on(true), REFUSED,
			 "a cgroup program that returns a tail-calling subprogram's result");
}

/* Call a helper as if it were bpf_tail_call(), after one instruction that changes an argument. */
static enum answer ask_arguments(enum bpf_map_type map, enum bpf_func_id helper,
				 struct bpf_insn change)
{
	struct sample *s = sample__begin(-1);
	int fd = sample__map(s, map, 4, 4, 1, NULL);
	struct bpf_code *code = &s->code;

	load_wide(code, R2, BPF_PSEUDO_MAP_FD, fd);
	if (helper == BPF_FUNC_tail_call) {
		if (change.code)
			alu(code, BPF_MOV, R3, 0);
	} else {
		move(code, R1, R2);
		emit(code, BPF_ST | BPF_MEM | BPF_DW, FP, 0, -8, 0);
		move(code, R2, FP);
		alu(code, BPF_ADD, R2, -8);
	}
	if (change.code)
		code->insns[code->nr_insns++] = change;
	call_helper(code, helper);
	return sample__ask(s);
}

static void record_arguments(void)
{
	static const struct {
		const char *name;
		enum answer latest;
		struct bpf_insn change;
	} cases[] = {
		{ "a key past the end", ACCEPTED, { BPF_ALU64 | BPF_MOV | BPF_K, R3, .imm = 1 } },
		{ "no key", REFUSED },
		{ "a number for its context", REFUSED, { BPF_ALU64 | BPF_MOV | BPF_K, R1 } },
		{ "the stack for its context", REFUSED, { BPF_ALU64 | BPF_MOV | BPF_X, R1, FP } },
		{ "a moved context", REFUSED, { BPF_ALU64 | BPF_ADD, R1, .imm = 8 } },
		{ "a number for its map", REFUSED, { BPF_ALU64 | BPF_MOV | BPF_K, R2 } },
	};
	const struct bpf_insn harmless = { BPF_ALU64 | BPF_MOV | BPF_K, R4 };
	const enum bpf_map_type progs = BPF_MAP_TYPE_PROG_ARRAY, plain = BPF_MAP_TYPE_ARRAY;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(cases); i++)
		refusals__record(ask_arguments(progs, BPF_FUNC_tail_call, cases[i].change),
				 cases[i].latest, "a tail call with %s", cases[i].name);
	refusals__record(ask_arguments(plain, BPF_FUNC_tail_call, harmless), REFUSED,
			 "a tail call through a plain array");
	refusals__record(ask_arguments(plain, BPF_FUNC_map_lookup_elem, harmless), ACCEPTED,
			 "a program's lookup in a plain array");
	refusals__record(ask_arguments(progs, BPF_FUNC_map_lookup_elem, harmless), REFUSED,
			 "a program's lookup in a prog array");
	refusals__record(ask_arguments(progs, BPF_FUNC_map_delete_elem, harmless), REFUSED,
			 "a program's deletion from a prog array");
}

static enum answer ask_register_after(int reg)
{
	struct sample *s = sample__begin(-1);

	alu(&s->code, BPF_MOV, reg, 0);
	sample__tail_call(s);
	move(&s->code, R8, reg);
	return sample__ask(s);
}

/* The target may move the packet, and a subprogram's caller then goes on. */
static enum answer ask_packet_after(enum place place)
{
	struct sample *s = sample__begin(-1);
	struct bpf_code *code = &s->code;
	int too_short;

	load(code, BPF_W, R7, R6, offsetof(struct __sk_buff, data));
	load(code, BPF_W, R3, R6, offsetof(struct __sk_buff, data_end));
	move(code, R2, R7);
	alu(code, BPF_ADD, R2, 1);
	too_short = emit(code, BPF_JMP | BPF_JGT | BPF_X, R2, R3, 0, 0);
	reach_tail_call(s, place);
	load(code, BPF_B, R0, R7, 0);
	set_jump_target(code, too_short);
	add_tail_caller(s, place);
	return sample__ask(s);
}

static enum answer ask_sites(int sites)
{
	struct sample *s = sample__begin(-1);

	while (sites--)
		sample__tail_call(s);
	return sample__ask(s);
}

void refusals__operands(void)
{
	enum place place;
	int reg, sites;

	record_arguments();
	for (reg = R0; reg <= R7; reg += reg == R5 ? 2 : 1)
		refusals__record(ask_register_after(reg), reg == R7 ? ACCEPTED : REFUSED,
				 "reading r%d after a tail call", reg);
	for (place = HERE; place < NR_PLACES; place++)
		refusals__record(ask_packet_after(place), place == HERE ? ACCEPTED : REFUSED,
				 "an old packet pointer after a tail call %s", place_names[place]);
	for (sites = MOST_SITES; sites <= MOST_SITES + 1; sites++)
		refusals__record(ask_sites(sites), sites > MOST_SITES ? REFUSED : ACCEPTED,
				 "%d direct sites in a program", sites);
}
