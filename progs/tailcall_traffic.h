/* SPDX-License-Identifier: GPL-2.0 */
/* What the pipeline's programs, the probes and the test share. */
#ifndef __TAILCALL_TRAFFIC_H
#define __TAILCALL_TRAFFIC_H

#include <linux/if_ether.h>
#include <linux/types.h>

/* A chain's rulesets are in the slots from SLOT_CHAIN on. */
#define SLOT_BALANCER 0
#define SLOT_MERGED 1
#define SLOT_CHAIN 2

#define SAMPLE_EVERY 128
#define SAMPLE_LEN 34 /* the Ethernet and IPv4 headers */
#define NR_SAMPLES 16

#define NR_BUCKETS 256
#define NR_BACKENDS 4

#define POLL_SPLIT_NS 16000 /* where Joly and Serman split their two clusters */
#define POLL_BINS 32	    /* bin n holds the times from 2^n ns on */

/* These two are per CPU, and all __u64, so that the CPUs add up word by word. */
struct pipeline_counts {
	__u64 entered, sampled;
	__u64 dropped, lost;	     /* by a rule; by a tail call that fell through */
	__u64 bypassed;		     /* reached the balancer, but are for no service */
	__u64 balanced[NR_BACKENDS]; /* reached the balancer, and got a backend */
	__u64 clocked, clocked_ns;
	__u64 start; /* of the packet under way, if it is clocked */
};

struct poll_counts {
	__u64 polls[2], ns[2]; /* below POLL_SPLIT_NS, and from it on */
	__u64 packets;
	__u64 bins[POLL_BINS];
	__u64 start, entered; /* at the start of the poll under way */
};

struct packet_sample {
	__u8 bytes[SAMPLE_LEN];
};

/* In network order. */
struct lb_service {
	__u32 addr;
	__u16 port, protocol;
};

struct lb_backend {
	__u8 mac[ETH_ALEN];
	__u16 number;
	__u32 verdict; /* XDP_PASS for this machine, XDP_TX for another */
};

#ifdef __bpf__
#define MAP(name, map_type, entries, key_type, value_type) \
	struct {                                           \
		__uint(type, BPF_MAP_TYPE_##map_type);     \
		__uint(max_entries, entries);              \
		__type(key, key_type);                     \
		__type(value, value_type);                 \
	} name SEC(".maps")

MAP(counts, PERCPU_ARRAY, 1, __u32, struct pipeline_counts);

static __always_inline void *element(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}
#endif

#endif /* __TAILCALL_TRAFFIC_H */
