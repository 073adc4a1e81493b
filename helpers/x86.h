/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_X86_H
#define __TAILCOST_X86_H

#include <linux/types.h>

/* Of the instruction at code. 0 if it is cut off, or of no kind that a BPF JIT emits. */
__u32 x86__length(const __u8 *code, __u32 size);

#endif /* __TAILCOST_X86_H */
