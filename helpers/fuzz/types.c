// SPDX-License-Identifier: GPL-2.0
/* Builds the BTF for all graphs, once. Tail calls in subprograms need BTF, and so do hooks. */
#include <test_progs.h>
#include <bpf/btf.h>

#include "fuzz.h"

/*
 * How much the BTF describes. Each level adds to the one before; an old kernel
 * refuses the later ones.
 */
enum level {
	STATIC_FUNCS,
	GLOBAL_FUNCS,
	HANDLERS
};

/*
 * Type ids, by [is global][function][arguments]. A hook names its target by type
 * id, so no two functions of a program may share one.
 */
static int func_ids[2][FUZZ_MAX_FUNCS][FUZZ_MAX_ARGS + 1];
static int handler_id, main_with_handler_id;

static int add_prototype(struct btf *btf, int ret, int first, int rest, int nr_rest)
{
	static const char *const names[FUZZ_MAX_ARGS] = { "r2", "r3", "r4", "r5" };
	int i, id = btf__add_func_proto(btf, ret);

	btf__add_func_param(btf, "r1", first);
	for (i = 0; i < nr_rest; i++)
		btf__add_func_param(btf, names[i], rest);
	return id;
}

static void add_types(struct btf *btf, enum level level)
{
	enum btf_func_linkage global = level >= GLOBAL_FUNCS ? BTF_FUNC_GLOBAL : BTF_FUNC_STATIC;
	int int_id = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
	int u64_id = btf__add_int(btf, "unsigned long", 8, 0);
	int ctx_id = btf__add_ptr(btf, btf__add_struct(btf, "__sk_buff", 0));
	int nr_args, func, proto;
	char name[16];

	for (nr_args = 0; nr_args <= FUZZ_MAX_ARGS; nr_args++) {
		proto = add_prototype(btf, int_id, ctx_id, u64_id, nr_args);
		for (func = 0; func < FUZZ_MAX_FUNCS; func++) {
			snprintf(name, sizeof(name), "f%d", func);
			func_ids[0][func][nr_args] = btf__add_func(btf, name, BTF_FUNC_STATIC,
								   proto);
			func_ids[1][func][nr_args] = btf__add_func(btf, name, global, proto);
		}
	}
	if (level < HANDLERS)
		return;
	proto = add_prototype(btf, int_id, u64_id, 0, 0);
	handler_id = btf__add_func(btf, "handler", global, proto);
	proto = add_prototype(btf, int_id, ctx_id, 0, 0);
	main_with_handler_id = btf__add_func(btf, "f0", global, proto);
	btf__add_decl_tag(btf, "exception_callback:handler", main_with_handler_id, -1);
}

int fuzz__load_types(void)
{
	int level, fd = -1;
	const void *data;
	struct btf *btf;
	__u32 size;

	for (level = HANDLERS; fd < 0 && level >= STATIC_FUNCS; level--) {
		btf = btf__new_empty();
		if (!btf)
			return -ENOMEM;
		add_types(btf, level);
		data = btf__raw_data(btf, &size);
		fd = data ? bpf_btf_load(data, size, NULL) : -ENOMEM;
		btf__free(btf);
	}
	return fd;
}

int fuzz__func_type(const struct fuzz_prog *prog, int func)
{
	if (func == FUZZ_HANDLER)
		return handler_id;
	if (!func && fuzz_prog__live_funcs(prog) & 1U << FUZZ_HANDLER)
		return main_with_handler_id;
	return func_ids[!func || prog->funcs[func].global][func][prog->funcs[func].nr_args];
}
