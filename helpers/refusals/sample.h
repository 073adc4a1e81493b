/* SPDX-License-Identifier: GPL-2.0 */
/*
 * tailcall_refusals asks the kernel to load small programs ("samples") that lie just
 * inside and just outside each of its rules for tail calls. This declares its parts.
 */
#ifndef __TAILCOST_REFUSALS_SAMPLE_H
#define __TAILCOST_REFUSALS_SAMPLE_H

#include <stdbool.h>
#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "../bpf_code.h"

#define REFUSALS_TEST "tailcall_refusals"

enum answer {
	REFUSED,
	ACCEPTED,
	ABSENT /* the kernel lacks something that it takes to ask */
};

enum returns {
	RETURNS_INT,
	RETURNS_LONG,
	RETURNS_ENUM,
	RETURNS_VOID,
	RETURNS_POINTER,
	NR_RETURNS
};

/* A program in the making. Each of its functions keeps the context in r6. */
struct sample {
	struct bpf_code code;
	enum bpf_prog_type type;
	struct bpf_prog_load_opts opts;
	int array_fd; /* the prog array of sample__tail_call() */
	struct btf *btf;
	int type_ids[NR_RETURNS], ctx_id;
	bool without_btf;
	bool lacks_something; /* a map or a kfunc that it uses */
	int map_fds[4], nr_maps;
};

/* sample.c. There is one sample at a time. It starts as a tc program, in its main function. */
struct sample *sample__begin(int array_fd); /* with -1, it has an array of its own */
int sample__load(struct sample *s);	    /* ends it; returns a descriptor, or a negative errno */
enum answer sample__ask(struct sample *s);  /* the same, for a program that nobody needs */

/* End the current function with "return 0", and begin the next. */
void sample__function(struct sample *s, enum returns returns, enum btf_func_linkage linkage);
void sample__call(struct sample *s, int function);
void sample__tail_call(struct sample *s);
void sample__call_kfunc(struct sample *s, const char *name);
void sample__use_stack(struct sample *s, int bytes);

/* Have a helper call the function back so many times. The callback then begins as below. */
void sample__call_back(struct sample *s, enum bpf_func_id helper, int function, int times);
void sample__callback(struct sample *s, enum bpf_func_id helper);

/* Create a map that is closed with the sample. */
int sample__map(struct sample *s, enum bpf_map_type type, int key_size, int value_size, int entries,
		const struct bpf_map_create_opts *opts);
int sample__new_prog_array(void);
int sample__upload_btf(const struct btf *btf);

/* Record the kernel's answer to one question, beside that of the newest released kernel. */
__attribute__((format(printf, 3, 4))) void refusals__record(enum answer answer, enum answer latest,
							    const char *format, ...);

/* stack.c: how much stack one program may use. */
void refusals__stack(void);

/* verifier.c: what one program may do. */
void refusals__held(void);
void refusals__callbacks(void);
void refusals__return_types(void);
void refusals__operands(void);

/* arrays.c: what a prog array takes. */
void refusals__updates(void);
void refusals__sharing(void);
void refusals__freplace(void);

#endif /* __TAILCOST_REFUSALS_SAMPLE_H */
