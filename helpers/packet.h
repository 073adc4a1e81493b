/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_PACKET_H
#define __TAILCOST_PACKET_H

#include <linux/if_ether.h>
#include <linux/types.h>

/* An Ethernet frame without its checksum. */
struct packet {
	__u32 len;
	__u8 bytes[ETH_FRAME_LEN];
};

/* In host order. */
struct flow {
	__u32 saddr, daddr;
	__u16 sport, dport;
	__u8 protocol; /* IPPROTO_TCP or IPPROTO_UDP */
	__u8 tcp_flags;
	__u8 ip_option_words;
};

/* An established TCP connection that no rule objects to. */
extern const struct flow ordinary_flow;

struct packet packet__build(struct flow flow);

#endif /* __TAILCOST_PACKET_H */
