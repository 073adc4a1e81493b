/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A generated graph: programs, the prog arrays that link them, and the runs to make.
 * It is plain data without pointers, so the shrinker can copy and compare it.
 */
#ifndef __TAILCOST_FUZZ_GRAPH_H
#define __TAILCOST_FUZZ_GRAPH_H

#include <stdbool.h>
#include <linux/bpf.h>

/* The kernel's limits. */
#define FUZZ_CALL_LIMIT 33
#define FUZZ_MAX_STACK 512
/* If a subprogram makes a tail call, its callers' frames must total less than this. */
#define FUZZ_MAX_STACK_BELOW 256
#define FUZZ_MAX_FUNCS 8

/* The generator's own limits. */
#define FUZZ_MAX_PROGS 8
#define FUZZ_MAX_STEPS 4
#define FUZZ_MAX_ARRAYS 3
#define FUZZ_MAX_SLOTS 6
#define FUZZ_MAX_ROUNDS 12
#define FUZZ_MAX_ARGS 4 /* after the context */
#define FUZZ_NR_INPUTS 32
#define FUZZ_NR_ARENAS 2
#define FUZZ_LOG_SIZE 512 /* more programs than a run in a race can enter */

#define FUZZ_HANDLER FUZZ_MAX_FUNCS /* the exception callback's place in funcs[] */
#define FUZZ_EMPTY (-1)

enum fuzz_step_kind {
	STEP_NONE,
	STEP_TAIL_CALL,
	STEP_CALL,
	STEP_HELPER,
	STEP_THROW
};

enum fuzz_key_kind {
	KEY_CONSTANT,	/* targets[0] */
	KEY_FROM_INPUT, /* the array of targets[0], and the run's key */
	KEY_BY_BRANCH,	/* either target, by the lowest bit of the run's key */
};

/* A guard compares the number of programs entered so far with the run's bound. */
enum fuzz_guard {
	GUARD_NONE,
	GUARD_BELOW,
	GUARD_FROM
};

struct fuzz_target {
	int array;
	__u64 key;
};

struct fuzz_step {
	enum fuzz_step_kind kind;
	enum fuzz_guard guard;
	int input;  /* which of a run's keys and bounds it uses */
	int callee; /* always a later function */
	enum fuzz_key_kind key_kind;
	struct fuzz_target targets[2];
};

/*
 * One BPF function. It writes a value (its "mark"), which differs on each entry, to
 * some registers and stack words, and then takes its steps. It reads the marks back
 * after each call and before it returns, which shows whether the JIT preserved
 * them.
 */
struct fuzz_func {
	int frame;		/* bytes; the lowest word, and any odd byte below it, are marked */
	__u64 words;		/* bit n: the word at r10 - 8 * (n + 1) is marked too */
	unsigned int regs;	/* bit n: rn is marked, for r6 to r9 */
	unsigned int clobbered; /* bit n: rn is written, and never read */
	int ctx_saved_in;	/* the register that keeps the context, r10 for the stack, or 0 */
	int nr_args;
	bool global;
	struct fuzz_step steps[FUZZ_MAX_STEPS];
};

/*
 * A "member" is an ordinary program, which may be run or put in a slot. The later
 * roles are "hooks", which attach to a member's function.
 */
enum fuzz_role {
	ROLE_UNUSED,
	ROLE_MEMBER,
	ROLE_FENTRY,
	ROLE_FEXIT,
	ROLE_FREPLACE
};

struct fuzz_prog {
	enum fuzz_role role;
	int target_prog, target_func;
	int arena; /* from 1; 0 for none */
	bool blinded;
	bool has_handler;
	struct fuzz_func funcs[FUZZ_MAX_FUNCS + 1];
};

/* What each slot holds and which hooks are attached. Both may change between two runs. */
struct fuzz_links {
	int slots[FUZZ_MAX_SLOTS]; /* a member, or FUZZ_EMPTY */
	bool attached[FUZZ_MAX_PROGS];
};

struct fuzz_inputs {
	__u64 keys[FUZZ_NR_INPUTS];
	__u8 bounds[FUZZ_NR_INPUTS];
};

/* One run: the slots and hooks are brought to this state, and then the entry is run once. */
struct fuzz_round {
	struct fuzz_links links;
	struct fuzz_inputs inputs;
	int entry;
};

struct fuzz_graph {
	bool raw_tp;	   /* the members' type, or else tc */
	bool logs_entries; /* its slots may change during a run */
	int nr_arrays, nr_slots, nr_rounds;
	__u32 max_entries[FUZZ_MAX_ARRAYS];
	struct fuzz_target slots[FUZZ_MAX_SLOTS]; /* all other slots stay empty */
	struct fuzz_prog progs[FUZZ_MAX_PROGS];
	struct fuzz_round rounds[FUZZ_MAX_ROUNDS];
};

/* Sums 0 to 9 are of r0 to r9: return values, the context, arguments and marks. */
enum {
	SUM_STACK = BPF_REG_10,
	SUM_ARENA,
	NR_SUMS
};

/* What the programs record about a run, to be compared with the model's prediction. */
struct fuzz_trace {
	__u64 entered; /* programs: the first, and one for each tail call */
	__u64 path;    /* a hash of every function entered and step completed, in order */
	__u64 sums[NR_SUMS];
	__u64 retval;
};

/* The map value through which the programs get their inputs and leave their trace. */
struct fuzz_state {
	struct fuzz_trace trace;
	__u64 fuel; /* once more programs than this were entered, each returns at once */
	struct fuzz_inputs inputs;
	__u32 log[FUZZ_LOG_SIZE]; /* fuzz__entry() of each program entered, with logs_entries */
};

#define FUZZ_PATH_FACTOR 0x2c9277b5
#define FUZZ_MARK_STRIDE 0x01020305 /* between the marks of one function */
#define FUZZ_CTX_VALUE 77	    /* the context's first field */
#define FUZZ_ARENA_VALUE(arena) (0x0123456789abcdefULL * (arena))

#define for_each_step(step, func) \
	for (step = (func)->steps; step < (func)->steps + FUZZ_MAX_STEPS; step++)

static inline bool fuzz_prog__is_hook(const struct fuzz_prog *prog)
{
	return prog->role > ROLE_MEMBER;
}

static inline bool fuzz_prog__is_tracer(const struct fuzz_prog *prog)
{
	return prog->role == ROLE_FENTRY || prog->role == ROLE_FEXIT;
}

/* Whether entering it adds to trace.entered, and takes fuel. */
static inline bool fuzz_prog__is_counted(const struct fuzz_prog *prog)
{
	return prog->role == ROLE_MEMBER || (prog->role == ROLE_FREPLACE && !prog->target_func);
}

/*
 * The number that is hashed into trace.path. Place 0 is a function's entry, and
 * place n + 1 is the end of step n.
 */
static inline int fuzz__event(int prog, int func, int place)
{
	return (prog + 1) << 8 | func << 4 | place;
}

/* What a program logs on its entry. The path tells one tail call from all others of the run. */
static inline __u32 fuzz__entry(__u64 path, int prog)
{
	return path * FUZZ_PATH_FACTOR + prog + 1;
}

/* The stack that the verifier charges for a frame, on the kernels that round up the most. */
static inline int fuzz__charged_stack(int frame)
{
	return frame ? (frame + 31) / 32 * 32 : 32;
}

__u64 fuzz_func__marked_words(const struct fuzz_func *func);
unsigned int fuzz_func__marked_regs(const struct fuzz_func *func);
bool fuzz_func__must_save_ctx(const struct fuzz_func *func);

/* Whether the function, or one that it calls, has a step of this kind. */
bool fuzz_prog__reaches(const struct fuzz_prog *prog, int func, enum fuzz_step_kind kind);

/* A bit for each function that can run. Only those are loaded. */
unsigned int fuzz_prog__live_funcs(const struct fuzz_prog *prog);

/* Whether the graph can be assembled and loaded. The shrinker's edits may break that. */
bool fuzz_graph__is_valid(const struct fuzz_graph *graph);

#endif /* __TAILCOST_FUZZ_GRAPH_H */
