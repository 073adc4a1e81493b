// SPDX-License-Identifier: GPL-2.0
/*
 * Turns a graph into BPF instructions. Between steps, r0 points to the struct
 * fuzz_state.
 *
 * The programs check nothing themselves. They add what they read to sums, which the
 * model predicts. So the verifier has few branches to walk, and cannot remove a
 * check as dead code.
 */
#include <stddef.h>
#include <test_progs.h>

#include "fuzz.h"

#define STATE(member) offsetof(struct fuzz_state, member)

/* addr_space_cast, to the kernel's view of an arena. Headers before 6.9 lack it. */
#define CAST_OFF 1
#define CAST_TO_KERNEL 1

struct assembler {
	const struct fuzz_kernel *kernel;
	const struct fuzz_prog *prog;
	const int *array_fds;
	struct bpf_code *code;
	int prog_index, func_index;
	bool logs_entries;
};

static void point_to_state(struct assembler *as)
{
	load_wide(as->code, R0, BPF_PSEUDO_MAP_VALUE, as->kernel->state_fd);
}

static void add_to_sum(struct assembler *as, int sum, int src)
{
	emit(as->code, BPF_STX | BPF_XADD | BPF_DW, R0, src, STATE(trace.sums) + 8 * sum, 0);
}

/* Hash this place into trace.path, and leave the new hash in r2. */
static void add_to_path(struct assembler *as, int place)
{
	load(as->code, BPF_DW, R2, R0, STATE(trace.path));
	alu(as->code, BPF_MUL, R2, FUZZ_PATH_FACTOR);
	alu(as->code, BPF_ADD, R2, fuzz__event(as->prog_index, as->func_index, place));
	store(as->code, BPF_DW, R0, STATE(trace.path), R2);
}

static void read_arguments(struct assembler *as, const struct fuzz_func *func)
{
	int reg;

	for (reg = R2; reg < R2 + func->nr_args; reg++)
		add_to_sum(as, reg, reg);
	if (as->func_index == FUZZ_HANDLER) {
		add_to_sum(as, R1, R1);
	} else if (!fuzz_prog__is_tracer(as->prog)) {
		load(as->code, BPF_W, R2, R1, 0);
		add_to_sum(as, R1, R2);
	}
}

/* Put fuzz__entry() in the state's log, which shows the model where a tail call led. */
static void log_entry(struct assembler *as)
{
	load(as->code, BPF_DW, R2, R0, STATE(trace.path));
	alu(as->code, BPF_MUL, R2, FUZZ_PATH_FACTOR);
	alu(as->code, BPF_ADD, R2, fuzz__entry(0, as->prog_index));
	load(as->code, BPF_DW, R3, R0, STATE(trace.entered));
	alu(as->code, BPF_AND, R3, FUZZ_LOG_SIZE - 1);
	alu(as->code, BPF_MUL, R3, sizeof(__u32));
	emit(as->code, BPF_ALU64 | BPF_ADD | BPF_X, R3, R0, 0, 0);
	store(as->code, BPF_W, R3, STATE(log), R2);
}

/*
 * Count this program, and exit if the fuel is used up. That ends a run whatever the
 * kernel counts.
 */
static void take_fuel(struct assembler *as)
{
	int enough;

	load(as->code, BPF_DW, R2, R0, STATE(trace.entered));
	alu(as->code, BPF_ADD, R2, 1);
	store(as->code, BPF_DW, R0, STATE(trace.entered), R2);
	load(as->code, BPF_DW, R3, R0, STATE(fuel));
	enough = emit(as->code, BPF_JMP | BPF_JLE | BPF_X, R2, R3, 0, 0);
	alu(as->code, BPF_MOV, R0, 0);
	emit(as->code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
	set_jump_target(as->code, enough);
}

static int first_word_offset(__u64 words)
{
	return -8 * (__builtin_ctzll(words) + 1);
}

/* Copy the mark from r2 to the function's marked stack words and registers. */
static void write_marks(struct assembler *as, const struct fuzz_func *func)
{
	__u64 words;
	int reg;

	for (words = fuzz_func__marked_words(func); words; words &= words - 1)
		store(as->code, BPF_DW, FP, first_word_offset(words), R2);
	if (func->frame % 8)
		store(as->code, BPF_B, FP, -func->frame, R2);
	for (reg = R6; reg <= R9; reg++) {
		if (!(fuzz_func__marked_regs(func) & 1U << reg))
			continue;
		move(as->code, reg, R2);
		alu(as->code, BPF_ADD, reg, reg * FUZZ_MARK_STRIDE);
	}
}

static void read_marks(struct assembler *as, const struct fuzz_func *func)
{
	int reg, arena = as->prog->arena;
	__u64 words;

	for (words = fuzz_func__marked_words(func); words; words &= words - 1) {
		load(as->code, BPF_DW, R2, FP, first_word_offset(words));
		add_to_sum(as, SUM_STACK, R2);
	}
	if (func->frame % 8) {
		load(as->code, BPF_B, R2, FP, -func->frame);
		add_to_sum(as, SUM_STACK, R2);
	}
	for (reg = R6; reg <= R9; reg++)
		if (fuzz_func__marked_regs(func) & 1U << reg)
			add_to_sum(as, reg, reg);
	/* The JIT keeps an arena's base in r12, which no BPF register maps to. */
	if (arena) {
		load_wide(as->code, R2, 0, (unsigned long)as->kernel->arenas[arena - 1].page);
		emit(as->code, BPF_ALU64 | BPF_MOV | BPF_X, R2, R2, CAST_OFF, CAST_TO_KERNEL);
		load(as->code, BPF_DW, R2, R2, 0);
		add_to_sum(as, SUM_ARENA, R2);
	}
}

static void save_ctx(struct assembler *as, const struct fuzz_func *func)
{
	if (func->ctx_saved_in == FP)
		store(as->code, BPF_DW, FP, -8, R1);
	else if (func->ctx_saved_in)
		move(as->code, func->ctx_saved_in, R1);
}

static void restore_ctx(struct assembler *as, const struct fuzz_func *func)
{
	if (func->ctx_saved_in == FP)
		load(as->code, BPF_DW, R1, FP, -8);
	else if (func->ctx_saved_in)
		move(as->code, R1, func->ctx_saved_in);
}

static void load_target(struct assembler *as, const struct fuzz_target *target)
{
	load_wide(as->code, R2, BPF_PSEUDO_MAP_FD, as->array_fds[target->array]);
	if (target->key == (__u64)(__s32)target->key)
		alu(as->code, BPF_MOV, R3, target->key);
	else
		load_wide(as->code, R3, 0, target->key);
}

static void tail_call(struct assembler *as, const struct fuzz_step *step)
{
	int key = STATE(inputs.keys) + 8 * step->input;
	int even;

	if (step->key_kind == KEY_FROM_INPUT) {
		load_wide(as->code, R2, BPF_PSEUDO_MAP_FD, as->array_fds[step->targets[0].array]);
		load(as->code, BPF_DW, R3, R0, key);
	} else {
		load_target(as, &step->targets[0]);
	}
	if (step->key_kind == KEY_BY_BRANCH) {
		load(as->code, BPF_DW, R4, R0, key);
		alu(as->code, BPF_AND, R4, 1);
		even = emit(as->code, BPF_JMP | BPF_JEQ | BPF_K, R4, 0, 0, 0);
		load_target(as, &step->targets[1]);
		set_jump_target(as->code, even);
	}
	call_helper(as->code, BPF_FUNC_tail_call);
	point_to_state(as);
}

static void call(struct assembler *as, const struct fuzz_step *step)
{
	int i;

	for (i = 0; i < as->prog->funcs[step->callee].nr_args; i++) {
		load(as->code, BPF_DW, R2 + i, R0, STATE(trace.path));
		alu(as->code, BPF_ADD, R2 + i, i);
	}
	/* fuzz__assemble() turns the callee's index into its distance. */
	emit(as->code, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, step->callee);
	emit(as->code, BPF_ALU | BPF_MOV | BPF_X, R2, R0, 0, 0);
	point_to_state(as);
	add_to_sum(as, R0, R2);
}

static void take_step(struct assembler *as, const struct fuzz_func *func,
		      const struct fuzz_step *step)
{
	int skip_if = step->guard == GUARD_BELOW ? BPF_JGE : BPF_JLT;
	int skip = 0;

	if (step->guard) {
		load(as->code, BPF_DW, R2, R0, STATE(trace.entered));
		load(as->code, BPF_B, R3, R0, STATE(inputs.bounds) + step->input);
		skip = emit(as->code, BPF_JMP | skip_if | BPF_X, R2, R3, 0, 0);
	}
	switch (step->kind) {
	case STEP_TAIL_CALL:
		restore_ctx(as, func);
		tail_call(as, step);
		break;
	case STEP_CALL:
		restore_ctx(as, func);
		call(as, step);
		read_marks(as, func);
		break;
	case STEP_HELPER:
		call_helper(as->code, BPF_FUNC_get_numa_node_id);
		point_to_state(as);
		break;
	default:
		load(as->code, BPF_W, R1, R0, STATE(trace.path));
		emit(as->code, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, 0,
		     as->kernel->throw_id);
	}
	if (step->kind != STEP_THROW)
		add_to_path(as, step - func->steps + 1);
	if (step->guard)
		set_jump_target(as->code, skip);
}

static void assemble_func(struct assembler *as)
{
	const struct fuzz_func *func = &as->prog->funcs[as->func_index];
	const struct fuzz_step *step;
	int reg, arena = as->prog->arena;

	for (reg = R6; reg <= R9; reg++)
		if (func->clobbered & 1U << reg)
			alu(as->code, BPF_MOV, reg, -1);
	/* The verifier ties a program to an arena when it loads that map's address. */
	if (!as->func_index && arena)
		load_wide(as->code, R0, BPF_PSEUDO_MAP_FD, as->kernel->arenas[arena - 1].fd);
	point_to_state(as);
	read_arguments(as, func);
	if (!as->func_index && as->logs_entries)
		log_entry(as);
	if (!as->func_index && fuzz_prog__is_counted(as->prog))
		take_fuel(as);
	add_to_path(as, 0);
	save_ctx(as, func);
	write_marks(as, func);
	for_each_step(step, func)
		if (step->kind != STEP_NONE)
			take_step(as, func, step);
	read_marks(as, func);
	if (!as->func_index && fuzz_prog__is_tracer(as->prog))
		alu(as->code, BPF_MOV, R0, 0);
	else
		load(as->code, BPF_W, R0, R0, STATE(trace.path));
	emit(as->code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

void fuzz__assemble(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph, int prog,
		    const int *array_fds, struct bpf_code *code)
{
	struct assembler as = { kernel, &graph->progs[prog], array_fds, code, prog };
	unsigned int live = fuzz_prog__live_funcs(as.prog);
	int i, starts[FUZZ_MAX_FUNCS + 1] = {};
	struct bpf_insn *insn;

	as.logs_entries = graph->logs_entries;
	code->nr_insns = code->nr_funcs = 0;
	for (i = 0; i <= FUZZ_HANDLER; i++) {
		if (!(live & 1U << i))
			continue;
		starts[i] = code->nr_insns;
		code->funcs[code->nr_funcs++] =
			(struct bpf_func_info){ starts[i], fuzz__func_type(as.prog, i) };
		as.func_index = i;
		assemble_func(&as);
	}
	for (i = 0; i < code->nr_insns; i++) {
		insn = &code->insns[i];
		if (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL)
			insn->imm = starts[insn->imm] - i - 1;
	}
}
