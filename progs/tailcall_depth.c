// SPDX-License-Identifier: GPL-2.0
/*
 * For the profiler: reads the count of tail calls from the frame of the program that a
 * timer has interrupted. A perf sample cannot, since it copies only user stacks.
 */
#include "tailcall_common.h"
#include <bpf/bpf_endian.h>

#include "tailcall_depth.h"

/* Words of struct pt_regs, with which the context starts. */
const volatile int ip_reg, count_reg;

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 22);
	__type(key, struct code_prefix);
	__type(value, struct counting_code);
} tailcost_code SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* the loader gives it one for each program */
	__type(key, __u32);
	__type(value, struct depth_counts);
} tailcost_depths SEC(".maps");

/* The verifier reads a context only at constant offsets. It removes the loads that are not used. */
#define READ_IF(n, wanted, value) \
	if ((wanted) == (n))      \
		asm volatile("%0 = *(u64 *)(%1 + %2)" : "=r"(value) : "r"(ctx), "i"(8 * (n)));

SEC("perf_event")
int tailcost_depth(void *ctx)
{
	struct code_prefix key = { .bits = 64 };
	const struct counting_code *code;
	struct depth_counts *counts;
	__u64 ip = 0, value = 0;

	REPEAT_33(READ_IF, ip_reg, ip)
	REPEAT_33(READ_IF, count_reg, value)
	key.addr = bpf_cpu_to_be64(ip);
	code = bpf_map_lookup_elem(&tailcost_code, &key);
	if (!code)
		return 0;
	value += code->offset;
	if (code->reads > 1 && bpf_probe_read_kernel(&value, sizeof(value), (void *)value))
		return 0;
	if (code->reads > 0 && bpf_probe_read_kernel(&value, sizeof(value), (void *)value))
		return 0;
	value = (__u32)value;
	counts = bpf_map_lookup_elem(&tailcost_depths, &code->program);
	/* Keep value in one register. Else clang may check one copy and index with another. */
	asm volatile("" : "+r"(value));
	if (counts && value < NR_DEPTHS)
		__sync_fetch_and_add(&counts->samples[value], 1);
	return 0;
}
