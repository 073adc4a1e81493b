/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JIT_H
#define __TAILCOST_JIT_H

#include "chain.h"
#include "jump.h"

/* The machine code of a linked chain, and the jump that its hops make. */
struct jit_capture {
	struct jit_image images[CHAIN_MAX_PROGS];
	unsigned int nr_images;
	struct jump_site site;
};

/*
 * Call this once the slots are filled, which rewrites the direct jumps. Code
 * that the kernel withholds is no error: the jump is JUMP_UNKNOWN, with a reason.
 */
int jit__capture(struct jit_capture *capture, const struct chain *chain);
void jit__free(struct jit_capture *capture);

/* Put the capture in the results, with the thunks that it can reach. */
void jit__report(const struct jit_capture *capture, const char *test, const char *key,
		 const char *prog_type);

/* Only the jump of a linked chain. */
int jit__jump(const struct chain *chain, enum jump *jump);

#endif /* __TAILCOST_JIT_H */
