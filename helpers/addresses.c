// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the kernel's addresses out of a results file, since people mail those from machines that
 * are still up. Each page that a graph names gets a new address: the lowest goes to a fixed base,
 * and the others follow without a gap. Moving all of them by one distance would not do, because
 * the distance from a program to a helper gives the KASLR offset away.
 *
 * Offsets within a page stay, so replay can still tell how the JIT aligns and packs its output.
 */
#include <stdlib.h>
#include <string.h>

#include "addresses.h"
#include "machine.h"

#define PAGE_BITS 12
#define IN_PAGE ((1ULL << PAGE_BITS) - 1)

#define NO_MEMORY "there was no memory to hide the kernel's addresses in it"

static const char *const kind_names[] = {
	[REFERENCE_MAP] = "map",   [REFERENCE_VALUE] = "value",	    [REFERENCE_CODE] = "code",
	[REFERENCE_DATA] = "data", [REFERENCE_BLINDED] = "blinded",
};

static void add_page(struct addresses *a, __u64 addr)
{
	__u64 *pages;

	if (a->nr_pages == a->room) {
		pages = reallocarray(a->pages, 2 * a->room + 64, sizeof(*pages));
		if (!pages) {
			a->problem = NO_MEMORY;
			return;
		}
		a->pages = pages;
		a->room = 2 * a->room + 64;
	}
	a->pages[a->nr_pages++] = addr >> PAGE_BITS;
}

/* A thunk is read with whatever follows it, which may end in the middle of an instruction. */
static struct jit_image known_part(const struct jit_image *image, bool is_thunk)
{
	struct jit_image part = *image;

	if (!image->code)
		part.len = 0;
	else if (is_thunk)
		part.len = arch__decoder()->known_len(image);
	return part;
}

void addresses__add(struct addresses *a, const struct jit_image *image,
		    const struct bpf_insn *insns, __u32 nr_insns)
{
	struct jit_image part = known_part(image, !insns);
	struct code_reference *references;
	int i, count;
	__u64 addr;
	__u32 at;

	for (at = 0; at < nr_insns; at++)
		if (references__in_insn(insns, nr_insns, at, &addr) == HELD_WIDE)
			add_page(a, addr);
	if (image->addr) {
		for (at = 0; at < image->len; at += IN_PAGE + 1)
			add_page(a, image->addr + at);
		add_page(a, image->addr + image->len);
	}
	if (!part.len)
		return;
	if (!arch__decoder() || arch__decoder()->known_len(&part) != part.len) {
		a->problem = "the suite does not know all of its instructions, and so cannot hide "
			     "the kernel's addresses in it";
		return;
	}
	count = references__find(&part, insns, nr_insns, &references);
	if (count < 0)
		a->problem = NO_MEMORY;
	for (i = 0; i < count; i++)
		if (references[i].kind != REFERENCE_BLINDED)
			add_page(a, references[i].operand.value);
	free(references);
}

static int compare_pages(const void *a, const void *b)
{
	return (*(const __u64 *)a > *(const __u64 *)b) - (*(const __u64 *)a < *(const __u64 *)b);
}

void addresses__assign(struct addresses *a)
{
	size_t i, distinct = 0;

	if (a->nr_pages)
		qsort(a->pages, a->nr_pages, sizeof(*a->pages), compare_pages);
	for (i = 0; i < a->nr_pages; i++)
		if (!distinct || a->pages[i] != a->pages[distinct - 1])
			a->pages[distinct++] = a->pages[i];
	a->nr_pages = distinct;
}

void addresses__free(struct addresses *a)
{
	free(a->pages);
	*a = (struct addresses){};
}

/* A guest has no secrets, and a patched JIT may emit anything. There the code stays as it is. */
static bool stays(const struct addresses *a)
{
	return a->problem && machine__is_disposable();
}

const char *addresses__problem(const struct addresses *a)
{
	return stays(a) ? NULL : a->problem;
}

/* 0 for an address that was not added. */
static __u64 moved(const struct addresses *a, __u64 addr)
{
	__u64 page = addr >> PAGE_BITS, *found;

	if (stays(a))
		return addr;
	if (!addr || !a->nr_pages || !arch__decoder())
		return 0;
	found = bsearch(&page, a->pages, a->nr_pages, sizeof(page), compare_pages);
	if (!found)
		return 0;
	return arch__decoder()->moved_base + ((found - a->pages) << PAGE_BITS) + (addr & IN_PAGE);
}

void addresses__write(const struct addresses *a, const char *key, __u64 addr, struct json *json)
{
	char text[24];

	addr = moved(a, addr);
	snprintf(text, sizeof(text), "%llx", (unsigned long long)addr);
	json__string(json, key, addr ? text : NULL);
}

static void write_references(const struct addresses *a, const struct code_reference *references,
			     int count, struct json *json)
{
	const struct code_reference *each;

	json__open(json, "references", '[');
	for (each = references; each < references + count; each++) {
		json__open(json, NULL, '{');
		json__string(json, "kind", kind_names[each->kind]);
		json__number(json, "offset", each->operand.offset);
		json__number(json, "size", each->operand.size);
		if (each->kind != REFERENCE_BLINDED)
			addresses__write(a, "addr", each->operand.value, json);
		if (each->kind == REFERENCE_MAP || each->kind == REFERENCE_VALUE)
			json__number(json, "map", each->map_id);
		if (each->kind == REFERENCE_VALUE)
			json__number(json, "value", each->value_offset);
		json__close(json, '}');
	}
	json__close(json, ']');
}

static void write_machine_code(const struct addresses *a, const struct jit_image *image,
			       const struct bpf_insn *insns, __u32 nr_insns, struct json *json)
{
	struct jit_image copy = known_part(image, !insns);
	struct code_reference *references = NULL, *each;
	int count = 0;

	if (copy.len && arch__decoder())
		count = references__find(&copy, insns, nr_insns, &references);
	copy.addr = moved(a, image->addr);
	copy.code = malloc(copy.len + 1);
	if (!copy.code || count < 0 || addresses__problem(a)) {
		copy.len = 0;
		count = 0;
	}
	if (copy.len)
		memcpy(copy.code, image->code, copy.len);
	for (each = references; each < references + count; each++)
		arch__decoder()->set_operand(&copy, each->operand.offset,
					     each->kind == REFERENCE_BLINDED ?
						     0 :
						     moved(a, each->operand.value));
	json__hex(json, "code", copy.code, copy.len);
	if (insns)
		write_references(a, references, count, json);
	free(references);
	free(copy.code);
}

static void write_insns(const struct addresses *a, const struct bpf_insn *insns, __u32 nr_insns,
			struct json *json)
{
	struct bpf_insn *copy = calloc(nr_insns + 1, sizeof(*copy));
	enum held held;
	__u64 addr;
	__u32 i;

	if (copy)
		memcpy(copy, insns, nr_insns * sizeof(*copy));
	for (i = 0; copy && i < nr_insns; i++) {
		held = references__in_insn(insns, nr_insns, i, &addr);
		if (held != HELD_NONE)
			copy[i].imm = held == HELD_BLINDED ? 0 : (__s32)moved(a, addr);
		if (held == HELD_WIDE)
			copy[i + 1].imm = (__s32)(moved(a, addr) >> 32);
		/* A call holds its distance from __bpf_call_base, which for a module is random. */
		if (insns[i].code == (BPF_JMP | BPF_CALL) &&
		    insns[i].src_reg == BPF_PSEUDO_KFUNC_CALL)
			copy[i].imm = 0;
	}
	json__hex(json, "insns", (const __u8 *)copy, copy ? nr_insns * sizeof(*copy) : 0);
	free(copy);
}

void addresses__write_code(const struct addresses *a, const struct jit_image *image,
			   const struct bpf_insn *insns, __u32 nr_insns, struct json *json)
{
	addresses__write(a, "addr", image->addr, json);
	write_machine_code(a, image, insns, nr_insns, json);
	if (insns)
		write_insns(a, insns, nr_insns, json);
}
