/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_COMMON_H
#define __TAILCALL_COMMON_H

/* No vmlinux.h and no global data: the same object loads on 4.19. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define PROG_ARRAY(name, entries)                      \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
		__uint(max_entries, entries);          \
		__uint(key_size, sizeof(__u32));       \
		__uint(value_size, sizeof(__u32));     \
	} name SEC(".maps")

/* REPEAT_N(f) is f(0) f(1) ... f(N - 1), for defining a chain's programs. */
/* clang-format off */
#define REPEAT_9(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8)
#define REPEAT_19(f) REPEAT_9(f) f(9) f(10) f(11) f(12) f(13) f(14) f(15) f(16) f(17) f(18)
#define REPEAT_33(f) REPEAT_19(f) f(19) f(20) f(21) f(22) f(23) f(24) f(25) f(26) f(27) f(28) \
	f(29) f(30) f(31) f(32)
#define REPEAT_40(f) REPEAT_33(f) f(33) f(34) f(35) f(36) f(37) f(38) f(39)
/* clang-format on */

char _license[] SEC("license") = "GPL";

#endif /* __TAILCALL_COMMON_H */
