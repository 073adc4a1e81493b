// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the layout of the kernel's sk_buff and xdp_buff, for replay.
 *
 * The verifier turns a read of __sk_buff or xdp_md into one of the kernel's own
 * structure. So a program that reads each field shows that structure's layout,
 * with no need for kernel BTF.
 */
#include <stddef.h>
#include <test_progs.h>

#include "context.h"
#include "program.h"

#define MAX_FIELDS 16

struct field {
	const char *name;
	__s16 offset;
};

#define FIELD(type, name)                          \
	{                                          \
#name, offsetof(struct type, name) \
	}

/* The fields that replay can fill in: in a test run each follows from the packet, or is 0. */
static const struct field tc_fields[MAX_FIELDS] = {
	FIELD(__sk_buff, data),	 FIELD(__sk_buff, data_end), FIELD(__sk_buff, data_meta),
	FIELD(__sk_buff, len),	 FIELD(__sk_buff, protocol), FIELD(__sk_buff, mark),
	FIELD(__sk_buff, hash),	 FIELD(__sk_buff, priority), FIELD(__sk_buff, cb[0]),
	FIELD(__sk_buff, cb[1]), FIELD(__sk_buff, cb[2]),    FIELD(__sk_buff, cb[3]),
	FIELD(__sk_buff, cb[4]),
};

static const struct field xdp_fields[MAX_FIELDS] = {
	FIELD(xdp_md, data), FIELD(xdp_md, data_end), FIELD(xdp_md, data_meta),
	FIELD(xdp_md, rx_queue_index), /* by way of a pointer to the queue */
};

static int read_probe(struct program *probe, enum bpf_prog_type type, const struct field *fields)
{
	struct bpf_insn insns[MAX_FIELDS + 2];
	int n, fd, err;

	for (n = 0; fields[n].name; n++)
		insns[n] = (struct bpf_insn){ .code = BPF_LDX | BPF_MEM | BPF_W,
					      .dst_reg = BPF_REG_2,
					      .src_reg = BPF_REG_1,
					      .off = fields[n].offset };
	insns[n++] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	insns[n++] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	fd = bpf_prog_load(type, NULL, "GPL", insns, n, NULL);
	if (fd < 0)
		return fd;
	err = program__read(probe, fd);
	close(fd);
	return err;
}

static int size_of(const struct bpf_insn *load)
{
	switch (BPF_SIZE(load->code)) {
	case BPF_B:
		return 1;
	case BPF_H:
		return 2;
	case BPF_W:
		return 4;
	default:
		return 8;
	}
}

/* Each read is still one load from r1. If the probe fails, replay knows no field, and says so. */
void context__write(bool xdp, struct json *json)
{
	const struct field *field = xdp ? xdp_fields : tc_fields;
	struct program probe = {};
	__u32 i;

	read_probe(&probe, xdp ? BPF_PROG_TYPE_XDP : BPF_PROG_TYPE_SCHED_CLS, field);
	json__open(json, "context", '[');
	for (i = 0; i < probe.nr_insns && field->name; i++) {
		const struct bpf_insn *insn = &probe.insns[i];

		if (BPF_CLASS(insn->code) != BPF_LDX || insn->src_reg != BPF_REG_1)
			continue;
		json__open(json, NULL, '{');
		json__string(json, "name", field++->name);
		json__number(json, "offset", insn->off);
		json__number(json, "size", size_of(insn));
		json__close(json, '}');
	}
	json__close(json, ']');
	program__free(&probe);
}
