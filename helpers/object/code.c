// SPDX-License-Identifier: GPL-2.0
/*
 * Finds what each function of a file can do: the maps and helpers that it uses, and
 * where it makes tail calls. This is known before the kernel is given any of it.
 */
#include <test_progs.h>

#include "file.h"

#define HELPER_NAME(name, ...) [BPF_FUNC_##name] = "bpf_" #name
#define MANY_CHAINS 2

/* The reading of one function. */
struct reading {
	struct object_file *file;
	struct code *code;
	bool mute_printk;
	bool makes_tail_call, jumps_back;
};

static const char *helper_name(__u32 id)
{
	static const char *const names[] = { __BPF_FUNC_MAPPER(HELPER_NAME) };

	return id < ARRAY_SIZE(names) ? names[id] : "a helper that is newer than this build";
}

bool code__prints(const struct code *code)
{
	return names__has(&code->calls, "bpf_trace_printk") ||
	       names__has(&code->calls, "bpf_trace_vprintk");
}

/* NOLINTBEGIN(misc-no-recursion): each function is read once */

static void read_function(struct object_file *file, struct code *code, bool mute_printk);

/* Returns the function at that place, after adding what it does to the one being read. */
static const struct code *follow(struct reading *r, size_t section, size_t offset)
{
	struct code *code = r->code, *callee = file__function_at(r->file, section, offset);

	if (!callee || callee->progress == CODE_BEING_READ) {
		code->has_unknown_insn = true;
		return NULL;
	}
	read_function(r->file, callee, r->mute_printk);
	names__add_all(&code->maps, &callee->maps);
	names__add_all(&code->calls, &callee->calls);
	code->has_callback |= callee->has_callback;
	code->chain_from_callback |= callee->chain_from_callback;
	code->nested_callbacks |= callee->nested_callbacks;
	code->loop_in_callback |= callee->loop_in_callback;
	code->may_loop |= callee->may_loop;
	code->has_unknown_insn |= callee->has_unknown_insn;
	return callee;
}

/* The symbol is that of the instruction's relocation, if it has one. */
static void read_call(struct reading *r, struct bpf_insn *insn, size_t at, const Elf64_Sym *symbol)
{
	struct code *code = r->code;
	const struct code *callee;

	if (symbol && symbol->st_shndx == SHN_UNDEF) {
		names__add(&code->calls, file__symbol_name(r->file, symbol));
	} else if (insn->src_reg == BPF_PSEUDO_CALL) {
		callee =
			follow(r, (symbol ?: code->symbol)->st_shndx,
			       (symbol ? symbol->st_value : at) + (insn->imm + 1L) * sizeof(*insn));
		if (callee && callee->chains) {
			code->chains += callee->chains;
			code->chain_from_subprog = true;
		}
	} else if (insn->src_reg) {
		code->has_unknown_insn = true;
	} else {
		names__add(&code->calls, helper_name(insn->imm));
		r->makes_tail_call |= insn->imm == BPF_FUNC_tail_call;
		if (r->mute_printk && strstr(helper_name(insn->imm), "printk"))
			*insn = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	}
}

/* A 64-bit load gives a number, or the address of a map, a variable or a callback. */
static void read_address(struct reading *r, const struct bpf_insn *insn, const Elf64_Sym *symbol)
{
	const struct section *section = symbol ? &r->file->sections[symbol->st_shndx] : NULL;
	struct code *code = r->code;
	const struct code *callback;

	code->has_unknown_insn |= insn->src_reg != 0;
	if (section && !strcmp(section->name, ".maps")) {
		names__add(&code->maps, file__symbol_name(r->file, symbol));
	} else if (section && section->header->sh_flags & SHF_EXECINSTR) {
		callback = follow(r, symbol->st_shndx, symbol->st_value + insn->imm);
		code->has_callback = true;
		code->chain_from_callback |= callback && callback->chains;
		code->nested_callbacks |= callback && callback->has_callback;
		code->loop_in_callback |= callback && callback->may_loop;
	}
}

/* Indirect calls, indirect jumps and may_goto are unknown here, as is whatever comes next. */
static void read_jump(struct reading *r, const struct bpf_insn *insn)
{
	__u8 op = BPF_OP(insn->code);

	if (op == BPF_CALL || op > BPF_JSLE || (op == BPF_JA && BPF_SRC(insn->code) == BPF_X))
		r->code->has_unknown_insn = true;
	r->jumps_back |= (insn->code == (BPF_JMP32 | BPF_JA) ? insn->imm : insn->off) < 0;
}

/* The symbol of each instruction's relocation. The caller frees the array. */
static const Elf64_Sym **relocate(const struct object_file *file, const Elf64_Sym *function)
{
	struct section table = file__relocations(file, function->st_shndx);
	const Elf64_Sym **symbols = calloc(function->st_size / 8 + 1, sizeof(void *));
	const Elf64_Rel *relocations = table.data;
	size_t i, offset;

	if (!symbols)
		abort();
	for (i = 0; i < table.size / sizeof(*relocations); i++) {
		offset = relocations[i].r_offset - function->st_value;
		if (offset < function->st_size)
			symbols[offset / 8] = file__symbol_of(file, &relocations[i]);
	}
	return symbols;
}

static void read_function(struct object_file *file, struct code *code, bool mute_printk)
{
	struct reading r = { file, code, mute_printk };
	size_t start = code->symbol->st_value, i;
	const Elf64_Sym **symbols;
	struct bpf_insn *insn;

	if (code->progress != CODE_UNREAD)
		return;
	code->progress = CODE_BEING_READ;
	symbols = relocate(file, code->symbol);
	insn = (struct bpf_insn *)((char *)file->sections[code->symbol->st_shndx].data + start);
	for (i = 0; i < code->symbol->st_size / sizeof(*insn); i++, insn++) {
		if (insn->code == (BPF_JMP | BPF_CALL))
			read_call(&r, insn, start + i * sizeof(*insn), symbols[i]);
		else if (insn->code == (BPF_LD | BPF_IMM | BPF_DW))
			read_address(&r, insn, symbols[i]);
		else if (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32)
			read_jump(&r, insn);
	}
	free(symbols);

	/* Of a function's own tail calls only one can succeed, but a loop may repeat a call. */
	if (code->chains && r.jumps_back)
		code->chains = MANY_CHAINS;
	code->chains = MIN(code->chains + r.makes_tail_call, MANY_CHAINS);
	code->may_loop |= r.jumps_back;
	code->progress = CODE_READ;
}

/* NOLINTEND(misc-no-recursion) */

void file__read_code(struct object_file *file, bool mute_printk)
{
	size_t i;

	for (i = 0; i < file->nr_functions; i++)
		read_function(file, &file->functions[i], mute_printk);
}
