// SPDX-License-Identifier: GPL-2.0
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "netns.h"

static int open_current(void)
{
	int fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int netns__enter(int ns)
{
	int way_back = open_current(), err;

	if (way_back < 0)
		return way_back;
	/* First check that this thread may return to its own namespace. */
	if (!setns(way_back, CLONE_NEWNET) && !setns(ns < 0 ? way_back : ns, CLONE_NEWNET))
		return way_back;
	err = -errno;
	close(way_back);
	return err;
}

void netns__leave(int way_back)
{
	/* Whatever ran next would run in the wrong network. */
	if (setns(way_back, CLONE_NEWNET))
		abort();
	close(way_back);
}

int netns__create(void)
{
	int way_back = netns__enter(-1), ns;

	if (way_back < 0)
		return way_back;
	ns = unshare(CLONE_NEWNET) ? -errno : open_current();
	netns__leave(way_back);
	return ns;
}

int netns__attach_xdp(int ns, int ifindex, int prog_fd, unsigned int flags)
{
	int way_back, err;

	if (ns < 0)
		return -EBADF;
	way_back = netns__enter(ns);
	if (way_back < 0)
		return way_back;
	err = bpf_xdp_attach(ifindex, prog_fd, flags, NULL);
	netns__leave(way_back);
	return err;
}
