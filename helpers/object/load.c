// SPDX-License-Identifier: GPL-2.0
/* Opens and loads a user's object with libbpf, apart from all else on the machine. */
#include <test_progs.h>

#include "../settings.h"
#include "object.h"
#include "tailcall_object.skel.h"

#define LOG_SIZE (16 << 20)
#define LOG_LINES 12
#define SEE_AUDIT "\n`tailcost audit` reads any object, and shows its tail calls."

/* Untouched unless a program is refused, so it takes no memory. */
static char verifier_log[LOG_SIZE];
static char libbpf_said[512];

static int keep_warning(enum libbpf_print_level level, const char *format, va_list args)
{
	if (level == LIBBPF_WARN && !*libbpf_said)
		vsnprintf(libbpf_said, sizeof(libbpf_said), format, args);
	libbpf_said[strcspn(libbpf_said, "\n")] = '\0';
	return 0;
}

static bool can_test_run(const struct bpf_program *prog)
{
	enum bpf_prog_type type = bpf_program__type(prog);

	return type == BPF_PROG_TYPE_XDP || type == BPF_PROG_TYPE_SCHED_CLS ||
	       type == BPF_PROG_TYPE_SCHED_ACT;
}

/* --entry, if this object has it. */
static struct bpf_program *named_entry(const struct object *o)
{
	const char *name = getenv(SETTING_ENTRY);

	return name ? bpf_object__find_program_by_name(o->obj, name) : NULL;
}

/* Programs of other types stay unloaded. One whose section gives no type gets that of the rest. */
static int choose_programs(struct object *o)
{
	struct bpf_program *prog, *model = named_entry(o);
	int err;

	if (model && !can_test_run(model) && bpf_program__type(model) != BPF_PROG_TYPE_UNSPEC)
		return object__refuse(
			o, "%s is a %s program, and only XDP and tc can be timed." SEE_AUDIT,
			bpf_program__name(model),
			libbpf_bpf_prog_type_str(bpf_program__type(model)));
	bpf_object__for_each_program(prog, o->obj) {
		bpf_program__set_autoload(prog, can_test_run(prog) || prog == named_entry(o));
		if (can_test_run(prog) && (!model || !can_test_run(model)))
			model = prog;
	}
	if (!model || !can_test_run(model))
		return object__refuse(
			o, "it has no XDP or tc program, and only those can be timed." SEE_AUDIT);

	err = object__set_up_open(o);
	bpf_object__for_each_program(prog, o->obj) {
		if (bpf_program__type(prog) != BPF_PROG_TYPE_UNSPEC)
			continue;
		bpf_program__set_type(prog, bpf_program__type(model));
		bpf_program__set_expected_attach_type(prog,
						      bpf_program__expected_attach_type(model));
	}
	return err;
}

int object__open(struct object *o)
{
	LIBBPF_OPTS(bpf_object_open_opts, opts, .kernel_log_buf = verifier_log,
		    .kernel_log_size = sizeof(verifier_log));
	libbpf_print_fn_t print = libbpf_set_print(keep_warning);
	struct bpf_map *map;

	*libbpf_said = '\0';
	o->obj = bpf_object__open_file(o->file, &opts);
	libbpf_set_print(print);
	if (!o->obj)
		return object__refuse(o, "libbpf cannot open it.\n%s" SEE_AUDIT, libbpf_said);

	/* libbpf would use the user's pinned map of that name, or pin a new one. */
	bpf_object__for_each_map(map, o->obj)
		bpf_map__set_pin_path(map, NULL);
	return 0;
}

static const char *end_of_log(void)
{
	const char *at = verifier_log + strnlen(verifier_log, sizeof(verifier_log) - 1);
	int lines = 0;

	while (at > verifier_log && (at[-1] != '\n' || lines++ < LOG_LINES))
		at--;
	return at;
}

static int load_open_object(struct object *o)
{
	libbpf_print_fn_t print = libbpf_set_print(keep_warning);
	int err;

	*libbpf_said = *verifier_log = '\0';
	err = bpf_object__load(o->obj);
	libbpf_set_print(print);
	if (err)
		return object__refuse(o, "the kernel refuses it: %s.\n%s%s%s", strerror(-err),
				      libbpf_said,
				      *verifier_log ? "\nThe verifier's log ends with:\n" : "",
				      end_of_log());
	return object__set_up_loaded(o);
}

static void find_descriptors(struct object *o)
{
	struct object_slot *slot;
	size_t i;

	o->entry_fd = bpf_program__fd(bpf_object__find_program_by_name(o->obj, o->entry));
	for (slot = o->slots; slot < o->slots + o->nr_slots; slot++) {
		slot->map_fd = bpf_object__find_map_fd_by_name(o->obj, slot->map);
		slot->prog_fd = -1;
		if (*slot->program)
			slot->prog_fd = bpf_program__fd(
				bpf_object__find_program_by_name(o->obj, slot->program));
		slot->holds = slot->prog_fd;
	}
	for (i = 0; i < o->nr_saved; i++)
		o->saved[i].map_fd = bpf_object__find_map_fd_by_name(o->obj, o->saved[i].map);
}

/* The first load also finds the slots and the entry. */
int object__load(struct object *o)
{
	int err = o->obj ? 0 : object__open(o);

	if (!err)
		err = choose_programs(o);
	if (!err)
		err = load_open_object(o);
	if (!err && !*o->entry)
		err = object__find_slots(o);
	if (!err && !*o->entry)
		err = object__find_entry(o);
	if (err)
		object__unload(o);
	else
		find_descriptors(o);
	return err;
}

void object__unload(struct object *o)
{
	bpf_object__close(o->obj);
	o->obj = NULL;
}

void object__free(struct object *o)
{
	size_t i;

	object__unload(o);
	tailcall_object__destroy(o->stubs);
	for (i = 0; i < o->nr_saved; i++) {
		free(o->saved[i].key);
		free(o->saved[i].value);
	}
	for (i = 0; i < o->nr_paths; i++)
		free(o->paths[i].packets);
	free(o->saved);
	free(o->paths);
	free(o->slots);
	free(o->outputs);
}
