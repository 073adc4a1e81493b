/* SPDX-License-Identifier: GPL-2.0 */
/* What the sample objects share. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

char _license[] SEC("license") = "GPL";

#define CALLS(name, size, ...)                         \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
		__uint(max_entries, size);             \
		__uint(key_size, 4);                   \
		__array(values, int(void *));          \
	} name SEC(".maps") = { .values = { __VA_ARGS__ } }

#define TABLE(name, kind, size)                    \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(max_entries, size);         \
		__type(key, __u32);                \
		__type(value, __u64);              \
	} name SEC(".maps")
