// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "../netns.h"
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

/* In the receiver's namespace. */
static int set_up_receiver(struct veth_pair *pair)
{
	int err;

	pair->failed = "make a veth pair, which needs CONFIG_VETH";
	err = add_veth(pair->sender);
	if (err)
		return err;
	pair->ifindex = (int)if_nametoindex(DEVICE);
	pair->failed = "give a veth an address, which needs CONFIG_INET";
	return bring_up(VETH_RECEIVER_ADDR);
}

static int set_up_sender(struct veth_pair *pair)
{
	return bring_up(VETH_SENDER_ADDR);
}

static int set_up(struct veth_pair *pair, int ns, int (*step)(struct veth_pair *))
{
	int way_back, err;

	if (pair->sender < 0 || pair->receiver < 0)
		return MIN(pair->sender, pair->receiver);
	way_back = netns__enter(ns);
	if (way_back < 0)
		return way_back;
	err = step(pair);
	netns__leave(way_back);
	return err;
}

int veth_pair__create(struct veth_pair *pair)
{
	int err;

	pair->failed = "make a network namespace, which needs CONFIG_NET_NS and CAP_SYS_ADMIN";
	pair->sender = netns__create();
	pair->receiver = netns__create();
	err = set_up(pair, pair->receiver, set_up_receiver);
	if (!err)
		err = set_up(pair, pair->sender, set_up_sender);
	if (err)
		veth_pair__destroy(pair);
	return err;
}

int veth_pair__attach(const struct veth_pair *pair, int xdp_fd)
{
	return netns__attach_xdp(pair->receiver, pair->ifindex, xdp_fd, XDP_FLAGS_DRV_MODE);
}

void veth_pair__destroy(struct veth_pair *pair)
{
	int *fds[] = { &pair->sender, &pair->receiver };
	size_t i;

	for (i = 0; i < sizeof(fds) / sizeof(*fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -1;
	}
}
