/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REPLAY_CHAIN_H
#define __TAILCOST_REPLAY_CHAIN_H

#include <stdbool.h>
#include <stdint.h>

/* scripts/tailcost/relocate.py checks the code and writes these structures. */
#define NR_PROGS 34
#define MAX_PIECES (NR_PROGS + 6)
#define MAX_CODE 2048
#define MAX_RELOCS 8
#define THE_MAP MAX_PIECES

/* A rel32 that leads into another piece, or the 64-bit address of THE_MAP. */
struct reloc {
	uint32_t at;
	uint32_t piece;
	uint32_t offset;
};

struct piece {
	uint32_t len;
	uint32_t page_offset; /* in the kernel; a thunk keeps it */
	uint32_t nr_relocs;
	struct reloc relocs[MAX_RELOCS];
	uint8_t code[MAX_CODE];
};

struct chain {
	uint32_t xdp;
	uint32_t packed; /* programs share pages */
	uint32_t align;
	uint32_t max_entries, ptrs; /* offsets in struct bpf_array */
	uint32_t bpf_func;	    /* offset in struct bpf_prog */
	uint32_t nr_pieces;
	struct piece pieces[MAX_PIECES]; /* the programs, then thunks */
};

/* A chain at one set of addresses, with stand-ins for the kernel's data. */
struct placement {
	uint8_t *region;
	uint8_t *entries[MAX_PIECES];
	void *ctx;
};

/* Returns 0 or a negative errno. */
int placement__create(struct placement *placement, const struct chain *chain);
void placement__destroy(struct placement *placement);

#endif /* __TAILCOST_REPLAY_CHAIN_H */
