/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_DEPTH_H
#define __TAILCALL_DEPTH_H

#define NR_DEPTHS 34 /* a program runs after 0 to 33 tail calls */

/* A block of kernel addresses, as the key of an LPM trie. */
struct code_prefix {
	__u32 bits;
	__be64 addr;
} __attribute__((packed));

/* Whose code that is, and where it keeps the count: see struct count_place. */
struct counting_code {
	__u32 program;
	__s32 offset;
	__u32 reads;
};

struct depth_counts {
	__u32 samples[NR_DEPTHS];
};

#endif /* __TAILCALL_DEPTH_H */
