// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "chain.h"
#include "prog_run.h"
#include "summary.h"

#define SMALLEST_INTERPRETER_FRAME 32

int chain__select(struct chain *chain, struct bpf_object *obj, const char *stem)
{
	struct bpf_program *prog;
	char name[64];

	chain->obj = obj;
	for (chain->nr_progs = 0; chain->nr_progs < CHAIN_MAX_PROGS; chain->nr_progs++) {
		snprintf(name, sizeof(name), "%s_%u", stem, chain->nr_progs);
		prog = bpf_object__find_program_by_name(obj, name);
		if (!prog)
			break;
		bpf_program__set_autoload(prog, true);
		chain->progs[chain->nr_progs] = prog;
	}
	return chain->nr_progs ? 0 : -ENOENT;
}

/*
 * Whether a program uses at most size bytes of stack. Clang reaches the stack at an
 * offset from r10, or adds an offset to a copy of r10 that it has just made.
 */
static bool stack_fits(const struct bpf_program *prog, int size)
{
	const struct bpf_insn *insn = bpf_program__insns(prog);
	const struct bpf_insn *end = insn + bpf_program__insn_cnt(prog);

	for (; insn < end; insn++) {
		if (insn->src_reg != BPF_REG_10 && insn->dst_reg != BPF_REG_10)
			continue;
		if (insn->off < -size)
			return false;
		if (BPF_CLASS(insn->code) == BPF_ALU64 &&
		    (insn[1].code != (BPF_ALU64 | BPF_ADD) || insn[1].imm < -size))
			return false;
	}
	return true;
}

/*
 * Whether a tail call into this program is safe: it is compiled, or its frame is small.
 *
 * The interpreter runs a callee in the frame of the program that was entered. The
 * verifier means to give a tail caller the largest frame, but then overwrites that
 * with its real depth, so 6.12 and 7.3 panic. Only the smallest frame is sure to fit.
 */
bool chain__is_safe_target(const struct bpf_program *prog)
{
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);

	if (stack_fits(prog, SMALLEST_INTERPRETER_FRAME))
		return true;
	return !bpf_obj_get_info_by_fd(bpf_program__fd(prog), &info, &len) && info.jited_prog_len;
}

int chain__set_slot(const struct bpf_map *slots, __u32 slot, const struct bpf_program *prog)
{
	int fd = bpf_program__fd(prog);

	if (fd >= 0 && !chain__is_safe_target(prog))
		return -EUNSAFE;
	return bpf_map__update_elem(slots, &slot, sizeof(slot), &fd, sizeof(fd), BPF_ANY);
}

bool chain__check(int err, const char *name)
{
	errno = -err;
	if (err != -EUNSAFE)
		return ASSERT_OK(err, name);
	summary__skip(name,
		      "with the JIT off, a tail call into a frame of over %d bytes can panic "
		      "the kernel",
		      SMALLEST_INTERPRETER_FRAME);
	return false;
}

int chain__link(const struct chain *chain, const struct bpf_map *slots)
{
	unsigned int i;
	int err = 0;

	for (i = 1; i < chain->nr_progs && !err; i++)
		err = chain__set_slot(slots, i, chain->progs[i]);
	return err;
}

static int link_and_prove(const struct chain *chain, const struct bpf_map *slots)
{
	struct packet packet = packet__build(ordinary_flow);
	unsigned int i;
	long reached;
	int err;

	for (i = 1; i < chain->nr_progs; i++) {
		err = chain__set_slot(slots, i, chain->progs[i]);
		if (err)
			return err;
		reached = prog_run__once(chain__fd(chain, 0), &packet);
		if (reached < 0)
			return (int)reached;
		if (reached != i) {
			printf("broken chain: it should make %u tail calls, and made %ld\n", i,
			       reached);
			return -EBADMSG;
		}
	}
	return 0;
}

int chain__load_and_prove(struct chain *chain, struct bpf_object *obj, const char *stem)
{
	int err;

	err = chain__select(chain, obj, stem);
	if (err)
		return err;
	err = bpf_object__load(obj);
	if (err)
		return err;
	return link_and_prove(chain, bpf_object__find_map_by_name(obj, "slots"));
}
