// SPDX-License-Identifier: GPL-2.0
/* Lays a plan out in memory at random, the way the kernel's allocators would. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "plan.h"

#define PAGE 4096UL
#define CHUNK 64UL  /* BPF_PROG_CHUNK_SIZE */
#define HEADER 8UL  /* struct bpf_binary_header */
#define SLACK 128UL /* that bpf_jit_binary_alloc() adds for the random start */
#define INT3 0xcc

static size_t below(size_t n)
{
	return (size_t)random() % n;
}

/* vmalloc() leaves a guard page after each allocation. */
static size_t with_guard(size_t size)
{
	return roundup(size, PAGE) + PAGE;
}

/* The most that a piece takes, wherever in its first page it starts. */
static size_t room_for(const struct plan *plan, const struct piece *piece)
{
	if (piece->kind != KIND_FUNCTION)
		return with_guard(piece->size + (piece->place == PAGE ? 0 : PAGE));
	if (plan->head.packed)
		return roundup(HEADER + piece->len + 16, CHUNK);
	return with_guard(HEADER + piece->len + SLACK);
}

static void *read_array(size_t n, size_t size, FILE *in)
{
	void *array = calloc(n + 1, size);

	if (array && fread(array, size, n, in) == n)
		return array;
	free(array);
	return NULL;
}

int plan__read(struct plan *plan, FILE *in)
{
	size_t len = 0, i;

	if (fread(&plan->head, sizeof(plan->head), 1, in) != 1)
		return -EIO;
	plan->pieces = read_array(plan->head.nr_pieces, sizeof(*plan->pieces), in);
	plan->relocs = read_array(plan->head.nr_relocs, sizeof(*plan->relocs), in);
	plan->entries = read_array(plan->head.nr_entries, sizeof(*plan->entries), in);
	plan->addresses = calloc(plan->head.nr_pieces, sizeof(*plan->addresses));
	if (!plan->pieces || !plan->relocs || !plan->entries || !plan->addresses)
		return -EIO;

	/* Functions, thunks and data each start a page, and packed functions anywhere in it. */
	plan->size = (KIND_DATA + 2) * PAGE;
	for (i = 0; i < plan->head.nr_pieces; i++) {
		len += plan->pieces[i].len;
		plan->size += room_for(plan, &plan->pieces[i]);
	}
	for (i = 0; i < 2 && plan->head.fresh; i++) {
		plan->originals[i] = malloc(plan->pieces[plan->head.context - 1 + i].len + 1);
		if (!plan->originals[i])
			return -ENOMEM;
	}
	plan->bytes = read_array(len, 1, in);
	return plan->bytes ? 0 : -EIO;
}

/* After bpf_jit_binary_pack_alloc() and bpf_jit_binary_alloc() in kernel/bpf/core.c. */
static size_t start_of_function(const struct plan *plan, const struct piece *piece, uint8_t *room)
{
	size_t size = room_for(plan, piece) - (plan->head.packed ? 0 : PAGE);
	size_t hole = MIN(size - HEADER - piece->len, (plan->head.packed ? CHUNK : PAGE) - HEADER);
	size_t align = plan->head.align;

	memset(room, INT3, size);
	return MIN(roundup(HEADER, align) + (below(hole) & ~(align - 1)), size - piece->len);
}

static size_t start_of(const struct plan *plan, const struct piece *piece, uint8_t *room)
{
	switch (piece->kind) {
	case KIND_FUNCTION:
		return start_of_function(plan, piece, room);
	case KIND_THUNK:
		return piece->place;
	default:
		return below(PAGE / piece->place) * piece->place;
	}
}

static void choose_addresses(struct plan *plan)
{
	size_t next = plan->head.packed ? below(PAGE / CHUNK) * CHUNK : 0;
	uint32_t kind, i;

	for (kind = KIND_FUNCTION; kind <= KIND_DATA; kind++) {
		plan->text_size = next;
		for (i = 0; i < plan->head.nr_pieces; i++) {
			if (plan->pieces[i].kind != kind)
				continue;
			plan->addresses[i] = plan->region + next +
					     start_of(plan, &plan->pieces[i], plan->region + next);
			next += room_for(plan, &plan->pieces[i]);
		}
		next = roundup(next, PAGE);
	}
}

static void apply(const struct plan *plan, const struct reloc *reloc)
{
	uint8_t *target = plan->addresses[reloc->target] + reloc->offset;
	uint8_t *at = plan->addresses[reloc->piece] + reloc->at;
	int32_t distance = (int32_t)(target - (at + sizeof(distance)));

	if (reloc->absolute)
		memcpy(at, &target, sizeof(target));
	else
		memcpy(at, &distance, sizeof(distance));
}

int plan__place(struct plan *plan)
{
	/* Without a hint, the address that was just freed would come back. */
	uintptr_t hint = (1UL << 44) + below(1UL << 24) * PAGE;
	const uint8_t *bytes = plan->bytes;
	uint32_t i;

	plan->region = mmap((void *)hint, plan->size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (plan->region == MAP_FAILED) {
		plan->region = NULL;
		return -errno;
	}
	choose_addresses(plan);
	for (i = 0; i < plan->head.nr_pieces; i++) {
		memcpy(plan->addresses[i], bytes, plan->pieces[i].len);
		bytes += plan->pieces[i].len;
	}
	for (i = 0; i < plan->head.nr_relocs; i++)
		apply(plan, &plan->relocs[i]);
	for (i = 0; i < 2 && plan->head.fresh; i++)
		memcpy(plan->originals[i], plan->addresses[plan->head.context - 1 + i],
		       plan->pieces[plan->head.context - 1 + i].len);
	return mprotect(plan->region, plan->text_size, PROT_READ | PROT_EXEC) ? -errno : 0;
}

void plan__refresh(const struct plan *plan)
{
	uint32_t i, piece = plan->head.context - 1;

	for (i = 0; i < 2; i++, piece++)
		memcpy(plan->addresses[piece], plan->originals[i], plan->pieces[piece].len);
}

void plan__remove(struct plan *plan)
{
	if (plan->region)
		munmap(plan->region, plan->size);
	plan->region = NULL;
}
