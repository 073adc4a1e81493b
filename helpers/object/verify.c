// SPDX-License-Identifier: GPL-2.0
/* Asks a guest's kernel whether it takes all of an object, and which jumps its JIT emits. */
#include <bpf/btf.h>
#include <test_progs.h>

#include "../results.h"
#include "object.h"

#define MAX_LISTED 10

/* A freplace program needs another to attach to. A "?" marks one that its loader may leave out. */
static bool can_be_loaded(const struct object_program *program)
{
	const struct bpf_program *prog = bpf_object__find_program_by_name(program->part->outline,
									  program->code->name);

	return program->type && program->type != BPF_PROG_TYPE_EXT &&
	       (bpf_program__autoload(prog) || program->is_target);
}

/* The last line of source at or before an instruction, as FILE:LINE. Empty without -g. */
static const char *source_of(const struct program *loaded, const struct btf *btf, __u32 insn)
{
	const struct bpf_line_info *line, *found = NULL;
	static char text[256];
	const char *file;

	for (line = loaded->lines; line < loaded->lines + loaded->nr_lines; line++)
		if (line->insn_off <= insn && BPF_LINE_INFO_LINE_NUM(line->line_col))
			found = line;
	file = found && btf ? btf__name_by_offset(btf, found->file_name_off) : NULL;
	if (!file)
		return "";
	snprintf(text, sizeof(text), "%s:%u", file_name(file),
		 BPF_LINE_INFO_LINE_NUM(found->line_col));
	return text;
}

static int write_sites(const struct object_program *program, struct json *json)
{
	const struct function *function;
	const struct site *site;
	struct program loaded;
	int err = program__read(&loaded, object_program__fd(program));

	if (err)
		return err;
	for (function = loaded.functions; function < loaded.functions + loaded.nr_functions;
	     function++) {
		for (site = function->sites; site < function->sites + function->nr_sites; site++) {
			json__open(json, NULL, '{');
			json__string(json, "program", program->code->name);
			json__string(json, "source",
				     source_of(&loaded, bpf_object__btf(program->part->obj),
					       function->first_insn + site->insn));
			json__string(json, "jump", jump__name(site->jump));
			json__close(json, '}');
		}
	}
	program__free(&loaded);
	return 0;
}

/* The object is loaded, unless the part has a refusal. */
static int write_answer(const struct object *o, const struct part *part)
{
	const char *refusal = part->refusal;
	struct record record;
	struct json *json = record__begin(&record, "load", OBJECT_TEST);
	int err = 0;
	size_t i;

	json__string(json, "object", o->name);
	json__string(json, "file", file_name(part->file.path));
	json__string(json, "refusal", refusal);
	json__open(json, "sites", '[');
	for (i = 0; i < o->nr_programs && !*refusal && !err; i++)
		if (o->programs[i].wanted)
			err = write_sites(&o->programs[i], json);
	json__close(json, ']');
	record__end(&record);
	return err;
}

static int load_and_answer(struct object *o)
{
	int err = object__load(o, LOAD_TO_VERIFY);
	size_t i;

	if (!err)
		return write_answer(o, o->parts[0]);
	for (i = 0; i < o->nr_parts; i++)
		if (*o->parts[i]->refusal)
			write_answer(o, o->parts[i]);
	return err;
}

int object__verify(struct object *o)
{
	struct object_program *program;
	struct names left_out = {};
	int err;

	for (program = o->programs; program < o->programs + o->nr_programs; program++) {
		program->wanted = can_be_loaded(program);
		if (!program->wanted)
			names__add(&left_out, program->code->name);
	}
	if (left_out.n == o->nr_programs)
		err = object__fail(
			o,
			"none of its programs can be loaded by itself: %s.\n"
			"If their sections give no type, add --prog-type tc or --prog-type xdp.",
			names__join(&left_out, MAX_LISTED));
	else
		err = load_and_answer(o);
	if (!err && left_out.n)
		object__note("%s: not loaded, since they are optional, have no type or replace "
			     "another program's function: %s.",
			     o->name, names__join(&left_out, MAX_LISTED));
	object__unload(o);
	names__free(&left_out);
	return err;
}
