// SPDX-License-Identifier: GPL-2.0
/* Copies a thunk out of the kernel's text, so that replay runs the real one. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "tailcall_thunk.h"

SEC("tc")
int read_thunk(struct __sk_buff *skb)
{
	struct thunk_request request;

	return bpf_skb_load_bytes(skb, 0, &request, sizeof(request)) ?:
		       bpf_probe_read_kernel(request.code, sizeof(request.code), (void *)request.addr) ?:
		       bpf_skb_store_bytes(skb, 0, &request, sizeof(request), 0);
}

char _license[] SEC("license") = "GPL";
