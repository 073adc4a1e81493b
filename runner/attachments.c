// SPDX-License-Identifier: GPL-2.0
/*
 * Reads what each loaded program was loaded for. The programs of one prog array must
 * agree in that, and no bpf() command tells it, so an iterator reads it from the kernel.
 */
#include <bpf/btf.h>
#include <ctype.h>
#include <test_progs.h>

#include "helpers/graph.h"
#include "progs/tailcall_attachments.h"
#include "runner.h"
#include "tailcall_attachments.skel.h"

/* Spell an attach type as libbpf does, from the kernel's own enum, which may be newer. */
static void name_attach_type(const struct btf *kernel, __u32 value, char *name, size_t size)
{
	int id = btf__find_by_name_kind(kernel, "bpf_attach_type", BTF_KIND_ENUM), i;
	const struct btf_type *type = id > 0 ? btf__type_by_id(kernel, id) : NULL;

	snprintf(name, size, "%u", value);
	for (i = 0; type && i < btf_vlen(type); i++)
		if ((__u32)btf_enum(type)[i].val == value)
			snprintf(name, size, "%s",
				 btf__name_by_offset(kernel, btf_enum(type)[i].name_off) +
					 strlen("BPF_"));
	for (; *name; name++)
		*name = tolower(*name);
}

static void write_attachment(const struct attachment *found, const struct program *program,
			     const struct btf *kernel, struct json *json)
{
	char name[64] = "";

	/* 0 means "none", except that it is also BPF_CGROUP_INET_INGRESS. */
	if (found->attach_type || program->type == BPF_PROG_TYPE_CGROUP_SKB)
		name_attach_type(kernel, found->attach_type, name, sizeof(name));
	json__open(json, NULL, '{');
	json__number(json, "id", found->id);
	json__string(json, "attach_type", name);
	json__string(json, "hook", found->hook);
	json__bool(json, "has_frags", found->has_frags);
	json__bool(json, "is_sleepable", found->is_sleepable);
	json__close(json, '}');
}

/* The list stays empty before Linux 5.9 and without the kernel's BTF. The audit then says so. */
void attachments__write(const struct graph *graph, struct json *json)
{
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct tailcall_attachments *skel = tailcall_attachments__open_and_load();
	struct btf *kernel = btf__load_vmlinux_btf();
	struct attachment found;
	FILE *stream = NULL;
	__u32 i;

	if (kernel && skel && !tailcall_attachments__attach(skel))
		stream = fdopen(bpf_iter_create(bpf_link__fd(skel->links.read_attachment)), "r");
	json__open(json, "attachments", '[');
	while (stream && fread(&found, sizeof(found), 1, stream) == 1)
		for (i = 0; i < graph->nr_programs; i++)
			if (graph->programs[i].id == found.id)
				write_attachment(&found, &graph->programs[i], kernel, json);
	json__close(json, ']');

	if (stream)
		fclose(stream);
	btf__free(kernel);
	tailcall_attachments__destroy(skel);
	libbpf_set_print(print);
}
