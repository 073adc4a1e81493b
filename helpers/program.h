/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_PROGRAM_H
#define __TAILCOST_PROGRAM_H

#include <stdbool.h>

#include <bpf/libbpf.h>

#include "arch/code.h"
#include "json.h"

struct addresses;

/* A program's main function, or one of its subprograms. */
struct function {
	struct jit_image image; /* its code lies in the program's buffer */
	struct site *sites;	/* one for each of its tail calls */
	__u32 nr_sites;
	__u32 prologue_end; /* in bytes */
	__u32 first_insn, nr_insns;
	__u32 type_id; /* in the program's BTF; 0 without */
};

/* All that the kernel tells of a loaded program. */
struct program {
	__u32 id, btf_id;
	enum bpf_prog_type type;
	char name[BPF_OBJ_NAME_LEN];
	struct function *functions; /* the main one first */
	struct bpf_insn *insns;	    /* as the verifier left them */
	struct bpf_line_info *lines;
	__u32 *map_ids;
	__u8 *code;
	__u32 nr_functions, nr_insns, nr_lines, nr_maps;
};

/* Returns 0 or a negative errno. What the kernel withholds is no error. */
int program__read(struct program *program, int fd);
void program__free(struct program *program);

/* Write it as the next value of an array. Without btf, it has no source lines. */
void program__write(const struct program *program, const struct btf *btf,
		    const struct addresses *addresses, struct json *json);

#endif /* __TAILCOST_PROGRAM_H */
