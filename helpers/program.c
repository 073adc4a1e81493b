// SPDX-License-Identifier: GPL-2.0
/* Reads one loaded program from the kernel, and splits it into its functions. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "addresses.h"
#include "program.h"

#define MAX_FUNCTIONS 257 /* BPF_MAX_SUBPROGS, and the hidden one that handles exceptions */

/* What the kernel tells of each function. */
struct function_tables {
	__u64 addrs[MAX_FUNCTIONS];
	__u32 lens[MAX_FUNCTIONS];
	struct bpf_func_info infos[MAX_FUNCTIONS];
};

static int get_info(int fd, struct bpf_prog_info *info)
{
	__u32 len = sizeof(*info);

	return bpf_obj_get_info_by_fd(fd, info, &len);
}

/* The kernel joins the functions' machine code, and says how long each part is. */
static void split_code(struct program *p, const struct bpf_prog_info *info,
		       const struct function_tables *tables)
{
	__u32 i, at = 0;

	/* A refusal succeeds: it clears the pointer and leaves the buffer as it was. */
	if (!info->jited_prog_insns) {
		for (i = 0; i < p->nr_functions; i++)
			p->functions[i].image.len = info->jited_prog_len;
		return;
	}
	for (i = 0; i < p->nr_functions && info->jited_prog_len; i++) {
		struct jit_image *image = &p->functions[i].image;

		image->addr = tables->addrs[i];
		image->len = p->nr_functions > 1 ? tables->lens[i] : info->jited_prog_len;
		image->code = p->code + at;
		at += image->len;
	}
}

/*
 * BTF says where each function starts. Without it the calls do: since dbecd7388476
 * ("bpf: get kernel symbol addresses via syscall", 4.18) the imm of one that was
 * compiled is the number of the function, and its off is the distance.
 */
static void split_insns(struct program *p, const struct bpf_prog_info *info,
			const struct function_tables *tables)
{
	const struct bpf_insn *insn;
	__u32 i, end = p->nr_insns;

	for (insn = p->insns; insn < p->insns + p->nr_insns; insn++)
		if (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL &&
		    insn->imm > 0 && (__u32)insn->imm < p->nr_functions)
			p->functions[insn->imm].first_insn = insn + 1 + insn->off - p->insns;

	for (i = p->nr_functions; i--;) {
		struct function *function = &p->functions[i];

		if (i < info->nr_func_info) {
			function->first_insn = tables->infos[i].insn_off;
			function->type_id = tables->infos[i].type_id;
		}
		if (function->first_insn > end)
			function->first_insn = end;
		function->nr_insns = end - function->first_insn;
		end = function->first_insn;
	}
}

/*
 * The JIT keeps the order of the instructions, so the n-th tail call is the n-th site in the
 * machine code. If their numbers differ, the code has a shape that the decoder does not know.
 */
static bool decode_sites(const struct decoder *decoder, struct function *function)
{
	const struct jit_image *image = &function->image;
	struct site *site = function->sites, extra;
	__u32 from = function->prologue_end;

	for (; site < function->sites + function->nr_sites; from = site++->miss)
		if (!decoder->next_site(image, from, site))
			return false;
	return decoder->known_len(image) == image->len && !decoder->next_site(image, from, &extra);
}

static int find_sites(const struct program *p, struct function *function)
{
	const struct decoder *decoder = function->image.code ? arch__decoder() : NULL;
	const struct bpf_insn *insn = p->insns + function->first_insn;
	enum jump unread = function->image.len ? JUMP_UNKNOWN : JUMP_INTERPRETED;
	struct site *site;
	__u32 i;

	for (i = 0; i < function->nr_insns; i++, insn++) {
		if (insn->code != (BPF_JMP | BPF_CALL) || insn->src_reg ||
		    insn->imm != BPF_FUNC_tail_call)
			continue;
		site = reallocarray(function->sites, function->nr_sites + 1, sizeof(*site));
		if (!site)
			return -ENOMEM;
		function->sites = site;
		site[function->nr_sites++].insn = i;
	}
	if (decoder)
		function->prologue_end = decoder->prologue_end(&function->image);
	if (!function->nr_sites || (decoder && decode_sites(decoder, function)))
		return 0;
	for (site = function->sites; site < function->sites + function->nr_sites; site++)
		*site = (struct site){ site->insn, unread, .entry = -1, .count_at = -1 };
	return 0;
}

static int allocate(struct program *p, const struct bpf_prog_info *sizes)
{
	*p = (struct program){
		.id = sizes->id,
		.btf_id = sizes->btf_id,
		.type = sizes->type,
		.nr_functions = sizes->nr_jited_func_lens > 1 ? sizes->nr_jited_func_lens : 1,
		.nr_insns = sizes->xlated_prog_len / sizeof(*p->insns),
		.nr_lines = sizes->nr_line_info,
		.nr_maps = sizes->nr_map_ids,
	};
	if (p->nr_functions > MAX_FUNCTIONS)
		return -E2BIG;
	memcpy(p->name, sizes->name, sizeof(p->name));
	/* One more of each, since calloc() may fail on none. */
	p->functions = calloc(p->nr_functions + 1, sizeof(*p->functions));
	p->insns = calloc(p->nr_insns + 1, sizeof(*p->insns));
	p->lines = calloc(p->nr_lines + 1, sizeof(*p->lines));
	p->map_ids = calloc(p->nr_maps + 1, sizeof(*p->map_ids));
	p->code = calloc(sizes->jited_prog_len + 1, 1);
	return p->functions && p->insns && p->lines && p->map_ids && p->code ? 0 : -ENOMEM;
}

int program__read(struct program *p, int fd)
{
	struct bpf_prog_info sizes = {}, info;
	struct function_tables tables = {};
	__u32 i;
	int err;

	*p = (struct program){};
	err = get_info(fd, &sizes);
	if (err)
		return err;
	err = allocate(p, &sizes);
	if (err)
		goto fail;

	/* An old kernel insists on zeroes in the fields that it does not know, padding included. */
	memset(&info, 0, sizeof(info));
	info.jited_prog_len = sizes.jited_prog_len;
	info.jited_prog_insns = (unsigned long)p->code;
	info.xlated_prog_len = sizes.xlated_prog_len;
	info.xlated_prog_insns = (unsigned long)p->insns;
	info.nr_map_ids = p->nr_maps;
	info.map_ids = (unsigned long)p->map_ids;
	info.nr_jited_ksyms = info.nr_jited_func_lens = p->nr_functions;
	info.jited_ksyms = (unsigned long)tables.addrs;
	info.jited_func_lens = (unsigned long)tables.lens;
	if (sizes.nr_func_info) {
		info.nr_func_info = p->nr_functions;
		info.func_info_rec_size = sizeof(*tables.infos);
		info.func_info = (unsigned long)tables.infos;
	}
	if (p->nr_lines) {
		info.nr_line_info = p->nr_lines;
		info.line_info_rec_size = sizeof(*p->lines);
		info.line_info = (unsigned long)p->lines;
	}
	err = get_info(fd, &info);
	if (err)
		goto fail;

	/* Blinded instructions are withheld along with the machine code, and end the answer. */
	if (!info.xlated_prog_insns) {
		p->nr_insns = p->nr_lines = 0;
		info.jited_prog_insns = 0;
		info.nr_func_info = 0;
	}
	split_code(p, &info, &tables);
	split_insns(p, &info, &tables);
	for (i = 0; i < p->nr_functions && !err; i++)
		err = find_sites(p, &p->functions[i]);
	if (!err)
		return 0;
fail:
	program__free(p);
	return err;
}

void program__free(struct program *p)
{
	__u32 i;

	for (i = 0; p->functions && i < p->nr_functions; i++)
		free(p->functions[i].sites);
	free(p->functions);
	free(p->insns);
	free(p->lines);
	free(p->map_ids);
	free(p->code);
	*p = (struct program){};
}

/* Take the name from BTF if there is any, since the kernel cuts a program's to 15 characters. */
static const char *function_name(const struct function *function, const struct btf *btf,
				 const char *otherwise)
{
	const struct btf_type *type = NULL;

	if (btf && function->type_id)
		type = btf__type_by_id(btf, function->type_id);
	return type ? btf__name_by_offset(btf, type->name_off) : otherwise;
}

static void write_lines(const struct program *p, const struct function *function,
			const struct btf *btf, struct json *json)
{
	const struct bpf_line_info *line, *last = NULL;

	json__open(json, "lines", '[');
	for (line = p->lines; btf && line < p->lines + p->nr_lines; line++) {
		__u32 insn = line->insn_off - function->first_insn;

		if (insn >= function->nr_insns)
			continue;
		if (last && last->file_name_off == line->file_name_off &&
		    BPF_LINE_INFO_LINE_NUM(last->line_col) ==
			    BPF_LINE_INFO_LINE_NUM(line->line_col))
			continue;
		last = line;
		json__open(json, NULL, '[');
		json__number(json, NULL, insn);
		json__string(json, NULL, btf__name_by_offset(btf, line->file_name_off) ?: "");
		json__number(json, NULL, BPF_LINE_INFO_LINE_NUM(line->line_col));
		json__close(json, ']');
	}
	json__close(json, ']');
}

void program__write(const struct program *p, const struct btf *btf,
		    const struct addresses *addresses, struct json *json)
{
	const char *name = function_name(p->functions, btf, p->name);
	const struct function *function;

	json__open(json, NULL, '{');
	json__string(json, "name", name);
	json__number(json, "id", p->id);
	json__string(json, "prog_type", libbpf_bpf_prog_type_str(p->type) ?: "");
	json__open(json, "functions", '[');
	for (function = p->functions; function < p->functions + p->nr_functions; function++) {
		json__open(json, NULL, '{');
		json__string(json, "name",
			     function == p->functions ? name : function_name(function, btf, ""));
		json__number(json, "prologue_end", function->prologue_end);
		addresses__write_code(addresses, &function->image, p->insns + function->first_insn,
				      function->nr_insns, json);
		write_lines(p, function, btf, json);
		json__close(json, '}');
	}
	json__close(json, ']');
	json__close(json, '}');
}
