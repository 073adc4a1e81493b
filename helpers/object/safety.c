// SPDX-License-Identifier: GPL-2.0
/* Keeps off a user's machine the shapes that are known to hang or crash some kernel. */
#include <test_progs.h>

#include "../machine.h"
#include "../summary.h"
#include "object.h"

static bool is_call_to_subprog(const struct bpf_insn *insn)
{
	return insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL;
}

static bool is_jump_back(const struct bpf_insn *insn)
{
	__u8 class = BPF_CLASS(insn->code);

	return (class == BPF_JMP || class == BPF_JMP32) && BPF_OP(insn->code) != BPF_CALL &&
	       (insn->off < 0 || (insn->code == (BPF_JMP32 | BPF_JA) && insn->imm < 0));
}

/*
 * A chain that a subprogram starts returns to that subprogram's caller, which may
 * start another. Until 116e04ba1459 ("bpf, x64: Fix tailcall hierarchy", 6.12) each
 * got a count of its own, so that a run could make 2^33 calls or more.
 */
static bool may_branch(const struct program *p)
{
	bool from_subprog = false, loops = false;
	unsigned int starts = 0;
	__u32 i;

	for (i = 1; i < p->nr_functions; i++)
		from_subprog |= p->functions[i].nr_sites > 0;
	for (i = 0; i < p->nr_insns; i++) {
		starts += is_call_to_subprog(&p->insns[i]);
		loops |= is_jump_back(&p->insns[i]);
	}
	starts += p->functions[0].nr_sites > 0;
	return from_subprog && (starts > 1 || loops);
}

static bool any_may_branch(const struct object *o)
{
	struct graph graph = { .obj = o->obj };
	bool found;
	__u32 i;

	/* What cannot be read is not known to be safe. */
	found = graph__add(&graph, o->entry_fd) < 0 || graph__follow(&graph);
	for (i = 0; i < graph.nr_programs; i++) {
		const struct program *p = &graph.programs[i];

		found |= may_branch(p) || (p->nr_functions > 1 && !p->functions[0].image.code);
	}
	graph__free(&graph);
	return found;
}

bool object__is_safe(const struct object *o)
{
	const struct object_slot *slot;

	for (slot = o->slots; slot < o->slots + o->nr_slots; slot++)
		if (*slot->program &&
		    !chain__is_safe_target(bpf_object__find_program_by_name(o->obj, slot->program)))
			return chain__check(-EUNSAFE, OBJECT_TEST);
	if (machine__is_disposable() || !any_may_branch(o))
		return true;
	summary__skip(OBJECT_TEST,
		      "%s may start several chains from subprograms, which can hang a kernel.\n"
		      "Run it in a guest: ./vmtest.sh -k v6.12 --object %s",
		      o->name, o->file);
	return false;
}
