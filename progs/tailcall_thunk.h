/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_THUNK_H
#define __TAILCALL_THUNK_H

#include <linux/types.h>

/* Travels to read_thunk() and back as a packet. */
struct thunk_request {
	__u8 link_header[16]; /* the kernel may rewrite these bytes */
	__u64 addr;
	__u8 code[32];
};

#endif /* __TAILCALL_THUNK_H */
