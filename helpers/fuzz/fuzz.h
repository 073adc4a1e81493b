/* SPDX-License-Identifier: GPL-2.0 */
/*
 * tailcall_fuzz generates random graphs of programs and tail calls, runs them, and
 * compares each run with a model of the kernel. This declares its parts;
 * docs/validation.md describes them.
 */
#ifndef __TAILCOST_FUZZ_H
#define __TAILCOST_FUZZ_H

#include <stdio.h>

#include "graph.h"

#define FUZZ_TEST "tailcall_fuzz"

/*
 * The features and behaviours that differ between kernels. probe.c finds each by
 * running a graph.
 */
enum fuzz_trait {
	HAS_SUBPROG_TAIL_CALLS,
	HAS_GLOBAL_FUNCS,
	HAS_BLINDING,
	HAS_RAW_TP,
	HAS_PRIVATE_STACKS,
	HAS_ARENAS,
	HAS_EXCEPTIONS,
	HAS_TRACERS,
	HAS_FREPLACE,
	HAS_FREPLACE_TAIL_CALLS,
	HAS_FREPLACE_IN_SLOT,
	EMPTY_SLOT_IS_FREE,
	COUNT_IS_SHARED,
	TRAMPOLINE_KEEPS_COUNT,
	NR_FUZZ_TRAITS
};

/* The kernel under test: its traits, and the maps and BTF that all graphs share. */
struct fuzz_kernel {
	bool traits[NR_FUZZ_TRAITS];
	__u32 slab_filling_entries; /* a prog array of this size fills its slab object; 0 if unknown */
	int state_fd, btf_fd;
	int throw_id; /* of bpf_throw() in the kernel's BTF, or 0 */
	struct {
		int fd;
		void *page;
	} arenas[FUZZ_NR_ARENAS];
	char old_harden, old_expedited; /* settings to put back, or 0 */
};

enum fuzz_status {
	FUZZ_AGREED,
	FUZZ_REFUSED,
	FUZZ_DIFFERED
};

/* The outcome of running one graph. */
struct fuzz_result {
	enum fuzz_status status;
	int round;
	__u64 fuel;
	struct fuzz_trace expected, actual; /* of that round */
	char refusal[256];
};

/* kernel.c. What cannot be created is left at -1 or 0, for the probes to notice. */
void fuzz_kernel__open(struct fuzz_kernel *kernel);
void fuzz_kernel__close(struct fuzz_kernel *kernel);
int fuzz_kernel__blind(const struct fuzz_kernel *kernel, bool on);

/* types.c. One BTF object has a type for every function that a graph can hold. */
int fuzz__load_types(void);
int fuzz__func_type(const struct fuzz_prog *prog, int func);

/*
 * probe.c. Fills in the traits and records them. Fails the test, and returns false,
 * if the kernel behaves as no released one does.
 */
bool fuzz__probe(struct fuzz_kernel *kernel);
const char *fuzz__why_unsupported(const struct fuzz_kernel *kernel); /* NULL if graphs can run */

/* generate.c. The same seed and traits give the same graph. */
void fuzz__generate(const struct fuzz_kernel *kernel, __u64 seed, struct fuzz_graph *graph);

/* model.c. Predicts a round's trace, and returns the fuel to run it with. */
__u64 fuzz__predict(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph,
		    const struct fuzz_round *round, struct fuzz_trace *trace);

/* assemble.c */
#define FUZZ_MAX_INSNS 8192

struct fuzz_code {
	int nr_insns, nr_funcs;
	struct bpf_insn insns[FUZZ_MAX_INSNS];
	struct bpf_func_info funcs[FUZZ_MAX_FUNCS + 1];
};

void fuzz__assemble(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph, int prog,
		    const int *array_fds, struct fuzz_code *code);

/* run.c. Loads the graph, and runs its rounds until one differs from the model. */
enum fuzz_status fuzz__run(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph,
			   struct fuzz_result *result);
int fuzz__jited_len(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph);

/* shrink.c. Reduces a failing graph to a small one that still fails. */
void fuzz__shrink(const struct fuzz_kernel *kernel, struct fuzz_graph *graph,
		  struct fuzz_result *result);

/* print.c */
void fuzz__print_graph(FILE *out, const struct fuzz_graph *graph);
void fuzz__print_fault(FILE *out, const struct fuzz_result *result); /* one line */
void fuzz__print_traces(FILE *out, const struct fuzz_result *result);

/* report.c. Both fail the test, and put the text in its log and in the results. */
void fuzz__fail_probe(const char *title, const struct fuzz_graph *graph,
		      const struct fuzz_result *result);
void fuzz__fail_seed(const struct fuzz_kernel *kernel, __u64 seed, struct fuzz_graph *graph,
		     struct fuzz_result *result);

/* Print a line on the console, where vmtest.sh can read it even after a panic or a hang. */
__attribute__((format(printf, 1, 2))) void fuzz__announce(const char *format, ...);

#endif /* __TAILCOST_FUZZ_H */
