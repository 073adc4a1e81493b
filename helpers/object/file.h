/* SPDX-License-Identifier: GPL-2.0 */
/* A user's object file: a private copy for libbpf, and what libbpf does not tell of it. */
#ifndef __TAILCOST_OBJECT_FILE_H
#define __TAILCOST_OBJECT_FILE_H

#include <elf.h>
#include <string.h>

#include <bpf/libbpf.h>

#include "lists.h"

/* What a function does, together with all the functions that it calls. */
struct code {
	const char *name, *section;
	const Elf64_Sym *symbol;
	struct names maps;  /* those that it refers to, apart from global data */
	struct names calls; /* helpers and kfuncs */
	/* How many chains of tail calls one run of it can start: 0, 1, or 2 for any more. */
	unsigned int chains;
	bool chain_from_subprog;
	bool may_loop; /* it, or a function that it calls, jumps backwards */
	bool has_callback, chain_from_callback, nested_callbacks, loop_in_callback;
	bool has_unknown_insn; /* so the rest may be incomplete */
	enum {
		CODE_UNREAD,
		CODE_BEING_READ,
		CODE_READ
	} progress;
};

struct declared_slot {
	const char *map, *program;
	__u32 key;
};

/* Part of the image. It is empty if the file has no such section, or a damaged one. */
struct section {
	Elf64_Shdr *header;
	const char *name;
	void *data;
	size_t size;
};

struct object_file {
	const char *path;
	char *image;
	size_t size;
	struct section *sections;
	Elf64_Sym *symbols;
	size_t nr_sections, nr_symbols;
	struct section symbol_names;
	struct btf *btf; /* NULL if it has none */

	struct code *functions;
	size_t nr_functions;

	struct declared_slot *slots; /* where two name one slot, the first counts */
	size_t nr_slots;
	bool slots_are_guessed;	 /* from the names of sections */
	struct names pinned;	 /* the maps that its own loader would pin */
	struct names inner_maps; /* those that .values puts in a map of maps */
};

static inline const char *file_name(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* file.c. A file that is no BPF object is read too: libbpf will say what is wrong with it. */
int file__read(struct object_file *file, const char *path);
void file__free(struct object_file *file);
struct section file__section(const struct object_file *file, const char *name);
struct section file__relocations(const struct object_file *file, size_t section);
const char *file__symbol_name(const struct object_file *file, const Elf64_Sym *symbol);
const Elf64_Sym *file__symbol_of(const struct object_file *file, const Elf64_Rel *relocation);
struct code *file__function_at(const struct object_file *file, size_t section, size_t offset);
struct code *file__code_of(const struct object_file *file, const struct bpf_program *prog);

/* code.c. Fill in every struct code. With mute_printk, also take those calls out of the image. */
void file__read_code(struct object_file *file, bool mute_printk);
bool code__prints(const struct code *code);

/* conventions.c. Read what the file declares for its own loader, and adapt the image to libbpf. */
void file__adapt(struct object_file *file);

#endif /* __TAILCOST_OBJECT_FILE_H */
