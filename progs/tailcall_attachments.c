// SPDX-License-Identifier: GPL-2.0
/* An iterator over the loaded programs. It reads what bpf_prog_info leaves out. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "tailcall_attachments.h"

/* Only the fields that are read. CO-RE finds them in the kernel's own types. */
#define KERNELS_LAYOUT __attribute__((preserve_access_index))

struct bpf_prog_aux {
	__u32 id;
	const char *attach_func_name;
	_Bool xdp_has_frags; /* since 5.18 */
	_Bool sleepable;     /* from 5.10 to 6.8 */
} KERNELS_LAYOUT;

struct bpf_prog {
	__u16 sleepable : 1; /* since 6.9 */
	enum bpf_attach_type expected_attach_type;
	struct bpf_prog_aux *aux;
} KERNELS_LAYOUT;

struct bpf_iter_meta {
	struct seq_file *seq;
} KERNELS_LAYOUT;

struct bpf_iter__bpf_prog {
	struct bpf_iter_meta *meta;
	struct bpf_prog *prog;
} KERNELS_LAYOUT;

SEC("iter/bpf_prog")
int read_attachment(struct bpf_iter__bpf_prog *ctx)
{
	struct bpf_prog *prog = ctx->prog;
	struct attachment found = {};

	if (!prog)
		return 0;
	found.id = prog->aux->id;
	found.attach_type = prog->expected_attach_type;
	if (bpf_core_field_exists(prog->aux->xdp_has_frags))
		found.has_frags = prog->aux->xdp_has_frags;
	if (bpf_core_field_exists(prog->aux->sleepable))
		found.is_sleepable = prog->aux->sleepable;
	else if (bpf_core_field_exists(prog->sleepable))
		found.is_sleepable = BPF_CORE_READ_BITFIELD_PROBED(prog, sleepable);
	bpf_probe_read_kernel_str(found.hook, sizeof(found.hook), prog->aux->attach_func_name);
	bpf_seq_write(ctx->meta->seq, &found, sizeof(found));
	return 0;
}

char _license[] SEC("license") = "GPL";
