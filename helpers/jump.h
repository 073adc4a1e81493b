/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JUMP_H
#define __TAILCOST_JUMP_H

#include <linux/types.h>

/* What the JIT emitted for a tail call. */
enum jump {
	JUMP_UNKNOWN,
	JUMP_DIRECT,
	JUMP_RETPOLINE,
	JUMP_LFENCE,
	JUMP_ITS,
	JUMP_PLAIN,
	JUMP_INTERPRETED,
	NR_JUMPS,
};

struct jit_image {
	__u64 addr; /* 0 on 4.19, which does not tell */
	__u32 len;
	__u8 *code;
};

struct jump_site {
	enum jump jump;
	const struct thunk *thunk; /* that the hop jumps to, if any */
	const char *reason;	   /* for JUMP_UNKNOWN */
};

const char *jump__name(enum jump jump);

/* The arguments with which vmtest.sh boots a kernel that emits this jump, or NULL. */
const char *jump__how_to_boot(enum jump jump);

/* The jump that every image but the last makes to the one after it. */
struct jump_site jump__classify(const struct jit_image *images, unsigned int n);

#endif /* __TAILCOST_JUMP_H */
