/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_CAPTURE_H
#define __TAILCOST_CAPTURE_H

#include <stdbool.h>
#include <stddef.h>

#include "packet.h"

#define CAPTURE_MAX_FRAMES 10000
#define CAPTURE_NAMED 5

/* Why a packet is not timed. */
enum omission {
	OMIT_NOT_ETHERNET,
	OMIT_TOO_LARGE,
	OMIT_NO_HEADERS,
	OMIT_TOO_SHORT,
	OMIT_TOO_MANY,
	OMIT_DROPPED,
	NR_OMISSIONS,
};

/* Packets are numbered from 1, as Wireshark and tcpdump -# do. */
struct tally {
	unsigned long count;
	unsigned long first[CAPTURE_NAMED];
};

/* A user's packets. The runner reads them with libpcap, and hands the tests this as a file. */
struct capture {
	char name[128], link_type[32];
	bool reframed;	 /* the packets were given an Ethernet header in place of their link's */
	unsigned int id; /* a checksum of the frames, so that two captures' figures never line up */
	unsigned long nr_packets;
	struct tally omitted[NR_OMISSIONS];
	size_t nr_frames;
	unsigned long numbers[CAPTURE_MAX_FRAMES];
	struct packet frames[CAPTURE_MAX_FRAMES];
};

void capture__omit(struct capture *capture, enum omission why, unsigned long number);

/* A private copy of the capture in a file, or NULL with errno set. */
struct capture *capture__open(const char *path);
void capture__close(struct capture *capture);

/* Keep only the frames that the kernel will run through a program of this one's type. */
int capture__keep_runnable(struct capture *capture, int prog_fd);

/* Keep only the frames that an XDP program passes, so that each timed run meets every rule. */
int capture__keep_passing(struct capture *capture, int prog_fd);

/* Say what is timed, and what is not. */
void capture__describe(const struct capture *capture, const char *test, const char *label);
void capture__describe_omissions(const struct capture *capture, const char *test);

#endif /* __TAILCOST_CAPTURE_H */
