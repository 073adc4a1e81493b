/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_NETNS_H
#define __TAILCOST_NETNS_H

/*
 * Network namespaces without names, which collide with nothing and end with their
 * last descriptor. These return a descriptor or a negative errno.
 */
int netns__create(void);  /* the thread stays where it is */
int netns__enter(int ns); /* the descriptor is the way back */

/* Go back, and close the descriptor. */
void netns__leave(int way_back);

/* As bpf_xdp_attach(), on a device of that namespace. */
int netns__attach_xdp(int ns, int ifindex, int prog_fd, unsigned int flags);

#endif /* __TAILCOST_NETNS_H */
