/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REPLAY_PLAN_H
#define __TAILCOST_REPLAY_PLAN_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* scripts/tailcost/replay checks the code, and its pieces.py writes these structures. */

enum kind {
	KIND_FUNCTION, /* placed as the JIT's allocator would */
	KIND_THUNK,    /* keeps its offset in a page */
	KIND_DATA,     /* at a multiple of its alignment */
};

struct piece {
	uint32_t kind;
	uint32_t len;	/* of the bytes that are given */
	uint32_t size;	/* in memory; the rest is zero */
	uint32_t place; /* a thunk's offset in the thunks' pages, or the alignment of data */
};

/* An address in one piece that leads into another. */
struct reloc {
	uint32_t piece, at;
	uint32_t target, offset;
	uint32_t absolute; /* 64 bits, and not a rel32 */
};

struct entry {
	uint32_t piece;
	uint32_t result; /* the return value that shows a run to have done its work */
};

/* A graph with no address in it, and its current place in memory. */
struct plan {
	struct {
		uint32_t packed; /* functions share pages */
		uint32_t align;
		uint32_t preamble; /* bytes that the JIT puts before each function */
		uint32_t context;  /* the piece that a run gets as its argument */
		uint32_t fresh; /* it and the piece before it, the packet, are reset for each run */
		uint32_t no_fence; /* between its runs, even where the others get one */
		uint32_t nr_pieces, nr_relocs, nr_entries;
	} head;
	struct piece *pieces;
	struct reloc *relocs;
	struct entry *entries;
	uint8_t *bytes;

	size_t text_size, data_size; /* the room that it needs, in whole pages */
	uint8_t **addresses;	     /* of each piece */
	uint8_t *originals[2];	     /* of the packet and the context, if they are to be fresh */
};

int plan__read(struct plan *plan, FILE *in); /* 0 or a negative errno */

/* Lay the plan out at random, in memory that is writable and zero. */
void plan__place(struct plan *plan, uint8_t *text, uint8_t *data);

/* Put the packet and the context back as they were placed. */
void plan__refresh(const struct plan *plan);

#endif /* __TAILCOST_REPLAY_PLAN_H */
