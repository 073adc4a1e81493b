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

/* REPEAT_N(f, ...) is f(0, ...) f(1, ...) and so on to N - 1, for defining a chain's programs. */
/* clang-format off */
#define REPEAT_9(f, x...) f(0, ##x) f(1, ##x) f(2, ##x) f(3, ##x) f(4, ##x) f(5, ##x) f(6, ##x) \
	f(7, ##x) f(8, ##x)
#define REPEAT_19(f, x...) REPEAT_9(f, ##x) f(9, ##x) f(10, ##x) f(11, ##x) f(12, ##x) f(13, ##x) \
	f(14, ##x) f(15, ##x) f(16, ##x) f(17, ##x) f(18, ##x)
#define REPEAT_33(f, x...) REPEAT_19(f, ##x) f(19, ##x) f(20, ##x) f(21, ##x) f(22, ##x) \
	f(23, ##x) f(24, ##x) f(25, ##x) f(26, ##x) f(27, ##x) f(28, ##x) f(29, ##x) f(30, ##x) \
	f(31, ##x) f(32, ##x)
#define REPEAT_40(f, x...) REPEAT_33(f, ##x) f(33, ##x) f(34, ##x) f(35, ##x) f(36, ##x) \
	f(37, ##x) f(38, ##x) f(39, ##x)
/* clang-format on */

char _license[] SEC("license") = "GPL";

#endif /* __TAILCALL_COMMON_H */
