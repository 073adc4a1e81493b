/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define PROG_ARRAY(name, size)                         \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
		__uint(max_entries, size);             \
		__type(key, __u32);                    \
		__array(values, int(void *));          \
	} name SEC(".maps")

/* A program that makes one tail call. */
#define HOP(section, name, map, key)           \
	SEC(section) int name(void *ctx)       \
	{                                      \
		bpf_tail_call(ctx, &map, key); \
		return 0;                      \
	}

#define LEAF(section, name)              \
	SEC(section) int name(void *ctx) \
	{                                \
		return 1;                \
	}

char LICENSE[] SEC("license") = "GPL";
