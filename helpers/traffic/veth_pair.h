/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_VETH_PAIR_H
#define __TAILCOST_VETH_PAIR_H

#include <linux/if_ether.h>
#include <linux/types.h>

/* From the range for benchmarks (RFC 2544), in host order. */
#define VETH_SENDER_ADDR 0xc6120001   /* 198.18.0.1 */
#define VETH_RECEIVER_ADDR 0xc6120002 /* 198.18.0.2 */

extern const __u8 veth_receiver_mac[ETH_ALEN];

/*
 * Two network namespaces with a veth between them and no other way out. They
 * have no names, so they collide with nothing and end with the last descriptor.
 */
struct veth_pair {
	int sender, receiver; /* the namespaces */
	int ifindex;	      /* in the receiver's */
	const char *failed;   /* what could not be done, after an error */
};

/* These return 0 or a negative errno, and leave the thread in the namespace that it was in. */
int veth_pair__create(struct veth_pair *pair);
int veth_pair__attach(const struct veth_pair *pair, int xdp_fd); /* native; -1 detaches */
void veth_pair__destroy(struct veth_pair *pair);

#endif /* __TAILCOST_VETH_PAIR_H */
