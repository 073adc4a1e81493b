/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_PROGRAM_H
#define __TAILCOST_PROGRAM_H

#include <stdbool.h>

#include <bpf/libbpf.h>

#include "json.h"

/* Machine code. It has no length if it is interpreted, and no code if the kernel withholds it. */
struct jit_image {
	__u64 addr; /* 0 on 4.19, which tells only those of a program with several functions */
	__u32 len;
	__u8 *code;
};

/* The pointers lead into the program's own buffers. */
struct function {
	struct jit_image image;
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

bool program__makes_tail_call(const struct program *program, const struct function *function);

/* Write it as the next value of an array. Without btf, it has no source lines. */
void program__write(const struct program *program, const struct btf *btf, struct json *json);

/* Write an image's address and code as members of an open object. */
void jit_image__write(const struct jit_image *image, struct json *json);

#endif /* __TAILCOST_PROGRAM_H */
