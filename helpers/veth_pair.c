// SPDX-License-Identifier: GPL-2.0
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <bpf/libbpf.h>

#include "veth_pair.h"

#define DEVICE "tailcost0" /* at both ends */
#define NETMASK 0xfffffffc

const __u8 veth_receiver_mac[ETH_ALEN] = { 0x02, 0x00, 0xc6, 0x12, 0x00, 0x02 };

struct link_request {
	struct nlmsghdr header;
	struct ifinfomsg link;
	char attributes[256];
};

static int checked(int result)
{
	return result < 0 ? -errno : result;
}

static int this_namespace(void)
{
	return checked(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
}

/* Whatever ran next would run in the wrong network. */
static void go_home(const struct veth_pair *pair)
{
	if (setns(pair->home, CLONE_NEWNET))
		abort();
}

static int enter_new_namespace(int *fd)
{
	*fd = checked(unshare(CLONE_NEWNET)) ?: this_namespace();
	return *fd < 0 ? *fd : 0;
}

static struct rtattr *put(struct link_request *request, int type, const void *data, size_t len)
{
	struct rtattr *attr = (void *)((char *)request + request->header.nlmsg_len);

	*attr = (struct rtattr){ .rta_len = RTA_LENGTH(len), .rta_type = type };
	memcpy(RTA_DATA(attr), data, len);
	request->header.nlmsg_len += RTA_SPACE(len);
	return attr;
}

/* Make an attribute hold all that was put after it. */
static void enclose(struct link_request *request, struct rtattr *attr)
{
	attr->rta_len = (char *)request + request->header.nlmsg_len - (char *)attr;
}

static int ask_kernel(const struct link_request *request)
{
	int fd = checked(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)), err;
	struct {
		struct nlmsghdr header;
		struct nlmsgerr ack;
	} reply;

	if (fd < 0)
		return fd;
	if (send(fd, request, request->header.nlmsg_len, 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), 0) < 0)
		err = -errno;
	else
		err = reply.header.nlmsg_type == NLMSG_ERROR ? reply.ack.error : -EPROTO;
	close(fd);
	return err;
}

/* The receiver's end in this namespace, and its peer in the sender's. */
static int add_veth(int sender)
{
	struct link_request request = {
		.header.nlmsg_len = NLMSG_LENGTH(sizeof(request.link)),
		.header.nlmsg_type = RTM_NEWLINK,
		.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL,
	};
	const struct ifinfomsg peer_link = {};
	struct rtattr *info, *data, *peer;

	put(&request, IFLA_IFNAME, DEVICE, sizeof(DEVICE));
	put(&request, IFLA_ADDRESS, veth_receiver_mac, ETH_ALEN);
	info = put(&request, IFLA_LINKINFO, "", 0);
	put(&request, IFLA_INFO_KIND, "veth", sizeof("veth"));
	data = put(&request, IFLA_INFO_DATA, "", 0);
	peer = put(&request, VETH_INFO_PEER, &peer_link, sizeof(peer_link));
	put(&request, IFLA_IFNAME, DEVICE, sizeof(DEVICE));
	put(&request, IFLA_NET_NS_FD, &sender, sizeof(sender));
	enclose(&request, peer);
	enclose(&request, data);
	enclose(&request, info);
	return ask_kernel(&request);
}

static int set_address(int fd, unsigned long command, __u32 addr)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(addr) };
	struct ifreq request = { .ifr_name = DEVICE };

	memcpy(&request.ifr_addr, &in, sizeof(in));
	return checked(ioctl(fd, command, &request));
}

static int bring_up(__u32 addr)
{
	struct ifreq up = { .ifr_name = DEVICE, .ifr_flags = IFF_UP | IFF_MULTICAST };
	int fd = checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), err;

	if (fd < 0)
		return fd;
	err = set_address(fd, SIOCSIFADDR, addr);
	err = err ?: set_address(fd, SIOCSIFNETMASK, NETMASK);
	err = err ?: checked(ioctl(fd, SIOCSIFFLAGS, &up));
	close(fd);
	return err;
}

static int build(struct veth_pair *pair)
{
	int err;

	err = enter_new_namespace(&pair->sender) ?: enter_new_namespace(&pair->receiver);
	if (err)
		return err;

	pair->failed = "make a veth pair, which needs CONFIG_VETH";
	err = add_veth(pair->sender);
	if (err)
		return err;
	pair->ifindex = (int)if_nametoindex(DEVICE);

	pair->failed = "give a veth an address, which needs CONFIG_INET";
	err = bring_up(VETH_RECEIVER_ADDR);
	err = err ?: checked(setns(pair->sender, CLONE_NEWNET));
	return err ?: bring_up(VETH_SENDER_ADDR);
}

int veth_pair__create(struct veth_pair *pair)
{
	int err;

	*pair = (struct veth_pair){
		.home = this_namespace(),
		.sender = -1,
		.receiver = -1,
		.failed = "make a network namespace, which needs CONFIG_NET_NS and CAP_SYS_ADMIN",
	};
	/* Leave only if there is a way back. */
	err = pair->home < 0 ? pair->home : checked(setns(pair->home, CLONE_NEWNET));
	if (!err) {
		err = build(pair);
		go_home(pair);
	}
	if (err)
		veth_pair__destroy(pair);
	return err;
}

int veth_pair__attach(const struct veth_pair *pair, int xdp_fd)
{
	int err = checked(setns(pair->receiver, CLONE_NEWNET));

	err = err ?: bpf_xdp_attach(pair->ifindex, xdp_fd, XDP_FLAGS_DRV_MODE, NULL);
	go_home(pair);
	return err;
}

void veth_pair__destroy(struct veth_pair *pair)
{
	int *fds[] = { &pair->home, &pair->sender, &pair->receiver };
	size_t i;

	for (i = 0; i < sizeof(fds) / sizeof(*fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -1;
	}
}
