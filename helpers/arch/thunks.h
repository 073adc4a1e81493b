/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_ARCH_THUNKS_H
#define __TAILCOST_ARCH_THUNKS_H

#include "code.h"

#define THUNK_LEN 32 /* RETPOLINE_THUNK_SIZE */

/* A piece of kernel text that stands in for an indirect jump or for a return. */
struct thunk {
	__u64 addr;
	char name[64];
	bool returns;
	bool its;
};

/* From /proc/kallsyms, read once. The last entry has no address. */
const struct thunk *thunks__all(void);
const struct thunk *thunks__find(__u64 addr);

/* Its bytes as boot-time patching left them. Under lockdown the image has no code. */
struct jit_image thunk__image(const struct thunk *thunk);

#endif /* __TAILCOST_ARCH_THUNKS_H */
