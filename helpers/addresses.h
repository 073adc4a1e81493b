/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_ADDRESSES_H
#define __TAILCOST_ADDRESSES_H

#include "json.h"
#include "references.h"

/* The kernel's pages that one graph names. All zeroes is an empty set. */
struct addresses {
	__u64 *pages;
	size_t nr_pages, room;
	const char *problem; /* why they cannot be moved */
};

/* Add a function or a thunk, and all that it refers to. Then call addresses__assign(). */
void addresses__add(struct addresses *addresses, const struct jit_image *image,
		    const struct bpf_insn *insns, __u32 nr_insns);
void addresses__assign(struct addresses *addresses);
void addresses__free(struct addresses *addresses);

/* Why the graph's machine code has to be left out, or NULL. */
const char *addresses__problem(const struct addresses *addresses);

/* Write where an address has moved to, as a member of an open object. 0 becomes null. */
void addresses__write(const struct addresses *addresses, const char *key, __u64 addr,
		      struct json *json);

/* Write "addr" and "code", and unless insns is NULL also "references" and "insns". */
void addresses__write_code(const struct addresses *addresses, const struct jit_image *image,
			   const struct bpf_insn *insns, __u32 nr_insns, struct json *json);

#endif /* __TAILCOST_ADDRESSES_H */
