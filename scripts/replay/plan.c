// SPDX-License-Identifier: GPL-2.0
/* Lays a plan out in memory at random, the way the kernel's allocators would. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "plan.h"

#define PAGE 4096UL
#define CHUNK 64UL	 /* BPF_PROG_CHUNK_SIZE */
#define HEADER 8UL	 /* struct bpf_binary_header */
#define LEAST_HOLE 16UL	 /* that bpf_jit_binary_pack_alloc() adds for the random start */
#define SLACK 128UL	 /* that bpf_jit_binary_alloc() adds for the random start */
#define THUNK_PAGES 17UL /* a page for each of MAX_THUNKS, and the end of the last */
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

/* What the JIT asks the allocator for. */
static size_t image_size(const struct plan *plan, const struct piece *function)
{
	return roundup(plan->head.preamble + function->len, plan->head.align);
}

/* The most that a piece takes, wherever in its first page it starts. */
static size_t room_for(const struct plan *plan, const struct piece *piece)
{
	if (piece->kind == KIND_THUNK)
		return 0; /* they share THUNK_PAGES */
	if (piece->kind == KIND_DATA)
		return with_guard(piece->size + (piece->place == PAGE ? 0 : PAGE));
	if (plan->head.packed)
		return roundup(HEADER + image_size(plan, piece) + LEAST_HOLE, CHUNK);
	return with_guard(HEADER + image_size(plan, piece) + SLACK);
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

	/* Packed functions start anywhere in a page. */
	plan->text_size = PAGE + THUNK_PAGES * PAGE;
	for (i = 0; i < plan->head.nr_pieces; i++) {
		len += plan->pieces[i].len;
		if (plan->pieces[i].kind == KIND_DATA)
			plan->data_size += room_for(plan, &plan->pieces[i]);
		else
			plan->text_size += room_for(plan, &plan->pieces[i]);
	}
	plan->text_size = roundup(plan->text_size, PAGE);
	for (i = 0; i < 2 && plan->head.fresh; i++) {
		plan->originals[i] = malloc(plan->pieces[plan->head.context - 1 + i].len + 1);
		if (!plan->originals[i])
			return -ENOMEM;
	}
	plan->bytes = read_array(len, 1, in);
	return plan->bytes ? 0 : -EIO;
}

/* Place a function as bpf_jit_binary_pack_alloc() or bpf_jit_binary_alloc() would. */
static size_t start_of_function(const struct plan *plan, const struct piece *piece, uint8_t *room)
{
	size_t size = room_for(plan, piece) - (plan->head.packed ? 0 : PAGE);
	size_t image = image_size(plan, piece), align = plan->head.align;
	size_t hole = MIN(size - HEADER - image, (plan->head.packed ? CHUNK : PAGE) - HEADER);
	size_t start = roundup(HEADER, align) + (below(hole) & ~(align - 1));

	memset(room, INT3, size);
	return MIN(start, size - image) + plan->head.preamble;
}

static size_t start_of(const struct plan *plan, const struct piece *piece, uint8_t *room)
{
	switch (piece->kind) {
	case KIND_FUNCTION:
		return start_of_function(plan, piece, room);
	case KIND_THUNK:
		memset(room + piece->place / CHUNK * CHUNK, INT3,
		       2 * CHUNK); /* against speculation */
		return piece->place;
	default:
		return below(PAGE / piece->place) * piece->place;
	}
}

static void choose_addresses(struct plan *plan, uint8_t *text, uint8_t *data)
{
	size_t start = plan->head.packed ? below(PAGE / CHUNK) * CHUNK : 0;
	uint8_t *next[] = {
		[KIND_THUNK] = text,
		[KIND_FUNCTION] = text + THUNK_PAGES * PAGE + start,
		[KIND_DATA] = data,
	};
	const struct piece *piece;
	uint32_t i;

	for (i = 0; i < plan->head.nr_pieces; i++) {
		piece = &plan->pieces[i];
		plan->addresses[i] = next[piece->kind] + start_of(plan, piece, next[piece->kind]);
		next[piece->kind] += room_for(plan, piece);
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

void plan__place(struct plan *plan, uint8_t *text, uint8_t *data)
{
	const uint8_t *bytes = plan->bytes;
	uint32_t i;

	choose_addresses(plan, text, data);
	for (i = 0; i < plan->head.nr_pieces; i++) {
		memcpy(plan->addresses[i], bytes, plan->pieces[i].len);
		bytes += plan->pieces[i].len;
	}
	for (i = 0; i < plan->head.nr_relocs; i++)
		apply(plan, &plan->relocs[i]);
	for (i = 0; i < 2 && plan->head.fresh; i++)
		memcpy(plan->originals[i], plan->addresses[plan->head.context - 1 + i],
		       plan->pieces[plan->head.context - 1 + i].len);
}

void plan__refresh(const struct plan *plan)
{
	uint32_t i, piece = plan->head.context - 1;

	for (i = 0; i < 2; i++, piece++)
		memcpy(plan->addresses[piece], plan->originals[i], plan->pieces[piece].len);
}
