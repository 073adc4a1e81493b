// SPDX-License-Identifier: GPL-2.0
/* Lays a chain out in memory at random, the way the kernel's allocators would. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "chain.h"

#define PAGE 4096UL
#define CHUNK 64UL /* BPF_PROG_CHUNK_SIZE */
#define HEADER 8UL /* struct bpf_binary_header */
#define INT3 0xcc

/* vmalloc() leaves a guard page after each allocation. */
#define STRIDE (2 * PAGE)
#define TEXT_SIZE ((MAX_PIECES + 1) * STRIDE)
#define REGION_SIZE (TEXT_SIZE + (NR_PROGS + 3) * STRIDE)

static size_t below(size_t n)
{
	return (size_t)random() % n;
}

/* After bpf_jit_binary_pack_alloc() and bpf_jit_binary_alloc() in kernel/bpf/core.c. */
static void choose_addresses(struct placement *p, const struct chain *chain)
{
	size_t next = chain->packed ? below(PAGE / CHUNK) * CHUNK : 0, len, size, hole;
	uint32_t i;

	for (i = 0; i < NR_PROGS; i++) {
		len = HEADER + chain->pieces[i].len;
		size = chain->packed ? roundup(len + 16, CHUNK) : PAGE;
		hole = MIN(size - len, (chain->packed ? CHUNK : PAGE) - HEADER);
		memset(p->region + next, INT3, size);
		p->entries[i] = p->region + next + roundup(HEADER, chain->align) +
				(below(hole) & ~(chain->align - 1UL));
		next += chain->packed ? size : STRIDE;
	}
	for (; i < chain->nr_pieces; i++)
		p->entries[i] = p->region + i * STRIDE + chain->pieces[i].page_offset;
}

static void link_piece(const struct placement *p, const struct piece *piece, uint8_t *code,
		       const uint8_t *map)
{
	const struct reloc *reloc;
	int32_t rel;

	memcpy(code, piece->code, piece->len);
	for (reloc = piece->relocs; reloc < piece->relocs + piece->nr_relocs; reloc++) {
		if (reloc->piece == THE_MAP) {
			memcpy(code + reloc->at, &map, sizeof(map));
			continue;
		}
		rel = (int32_t)(p->entries[reloc->piece] + reloc->offset -
				(code + reloc->at + sizeof(rel)));
		memcpy(code + reloc->at, &rel, sizeof(rel));
	}
}

/* Each struct bpf_prog starts a page in the kernel too, so they contend for one cache set. */
static uint8_t *fill_prog_array(const struct placement *p, const struct chain *chain, uint8_t *data)
{
	uint8_t *map = data + below(PAGE / 1024) * 1024, *prog;
	const uint32_t max_entries = NR_PROGS;
	size_t i;

	memcpy(map + chain->max_entries, &max_entries, sizeof(max_entries));
	for (i = 0; i < NR_PROGS; i++) {
		prog = data + (i + 1) * STRIDE;
		memcpy(prog + chain->bpf_func, &p->entries[i], sizeof(p->entries[i]));
		memcpy(map + chain->ptrs + i * sizeof(prog), &prog, sizeof(prog));
	}
	return map;
}

/* A dynamic key adds a field that is 0: skb->mark, or xdp->rxq->queue_index. */
static void *fill_context(const struct chain *chain, uint8_t *data)
{
	uint8_t **ctx = (uint8_t **)(data + below(PAGE / 256) * 256);
	size_t i;

	for (i = 0; i < 32; i++)
		ctx[i] = chain->xdp ? data + STRIDE : NULL;
	return ctx;
}

int placement__create(struct placement *p, const struct chain *chain)
{
	/* Without a hint, the address that was just freed would come back. */
	uintptr_t hint = (1UL << 44) + below(1UL << 24) * PAGE;
	uint8_t *map;
	uint32_t i;

	p->region = mmap((void *)hint, REGION_SIZE, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (p->region == MAP_FAILED) {
		p->region = NULL;
		return -errno;
	}
	choose_addresses(p, chain);
	map = fill_prog_array(p, chain, p->region + TEXT_SIZE);
	p->ctx = fill_context(chain, p->region + TEXT_SIZE + (NR_PROGS + 1) * STRIDE);
	for (i = 0; i < chain->nr_pieces; i++)
		link_piece(p, &chain->pieces[i], p->entries[i], map);
	return mprotect(p->region, TEXT_SIZE, PROT_READ | PROT_EXEC) ? -errno : 0;
}

void placement__destroy(struct placement *p)
{
	if (p->region)
		munmap(p->region, REGION_SIZE);
	p->region = NULL;
}
