// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "helpers/chain.h"
#include "helpers/experiment.h"
#include "tailcall_tangle.skel.h"

static struct bpf_program *chosen(struct bpf_object *obj, const char *name)
{
	struct bpf_program *prog = bpf_object__find_program_by_name(obj, name);

	bpf_program__set_autoload(prog, true);
	return prog;
}

static int load_alone(struct experiment *e, struct bpf_object *obj)
{
	struct bpf_program *prog = chosen(obj, e->id.variant);
	int err = bpf_object__load(obj);

	e->entries[0].fd = bpf_program__fd(prog);
	return err;
}

static int load_tangle(struct experiment *e, struct bpf_object *obj)
{
	struct bpf_program *middle = chosen(obj, "middle"), *finish = chosen(obj, "finish");
	__u32 key = 2, slot = 5;

	if (load_alone(e, obj) ||
	    bpf_map_update_elem(bpf_object__find_map_fd_by_name(obj, "next"), &key, &slot, 0) ||
	    chain__set_slot(bpf_object__find_map_by_name(obj, "first"), 77, middle) ||
	    chain__set_slot(bpf_object__find_map_by_name(obj, "second"), slot, finish))
		return -EINVAL;
	return 0;
}

static void measure(const char *name, int (*load)(struct experiment *, struct bpf_object *),
		    __u32 result)
{
	struct experiment e = {
		.test = "tailcall_tangle",
		.id.variant = name,
		.packet = packet__build(ordinary_flow),
		.entries = { { .id.variant = name, .headline = true, .result = result } },
		.nr_entries = 1,
		.elf_bytes = tailcall_tangle__elf_bytes,
		.load = load,
	};

	experiment__run(&e, 0.01);
}

void serial_test_tailcall_tangle(void)
{
	measure("start", load_tangle, 1000 + packet__build(ordinary_flow).len + IPPROTO_TCP);
	measure("helper", load_alone, 0);
	measure("field", load_alone, 0);
}
