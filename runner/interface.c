// SPDX-License-Identifier: GPL-2.0
/* Lists the programs that are attached to a network interface. */
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <test_progs.h>

#include "runner.h"

#define MAX_PER_HOOK 64 /* BPF_MPROG_MAX */

/* BPF_TCX_INGRESS and _EGRESS (6.6), BPF_NETKIT_PRIMARY and _PEER (6.7). Old headers lack them. */
static const int link_hooks[] = { 46, 47, 54, 55 };

struct found {
	__u32 *ids;
	int count;
};

static int keep(struct found *found, __u32 id)
{
	if (found->count == INTERFACE_MAX_PROGRAMS)
		return -E2BIG;
	if (id)
		found->ids[found->count++] = id;
	return 0;
}

static struct rtattr *find_attribute(struct rtattr *attr, int len, int type)
{
	for (; RTA_OK(attr, len); attr = RTA_NEXT(attr, len))
		if ((attr->rta_type & NLA_TYPE_MASK) == type)
			return attr;
	return NULL;
}

/* The id of a tc filter's program, or 0 if the filter is of another kind. */
static __u32 program_of_filter(struct nlmsghdr *message)
{
	struct rtattr *first = TCA_RTA(NLMSG_DATA(message)), *kind, *options, *id;

	kind = find_attribute(first, TCA_PAYLOAD(message), TCA_KIND);
	options = find_attribute(first, TCA_PAYLOAD(message), TCA_OPTIONS);
	if (!kind || !options || strcmp(RTA_DATA(kind), "bpf") != 0)
		return 0;
	id = find_attribute(RTA_DATA(options), RTA_PAYLOAD(options), TCA_BPF_ID);
	return id ? *(__u32 *)RTA_DATA(id) : 0;
}

/* libbpf can ask only for a filter whose handle and priority are known, so dump them all. */
static int find_filters(struct found *found, int sock, int ifindex, __u32 direction)
{
	const struct {
		struct nlmsghdr header;
		struct tcmsg tc;
	} request = {
		{ sizeof(request), RTM_GETTFILTER, NLM_F_REQUEST | NLM_F_DUMP },
		{ .tcm_ifindex = ifindex, .tcm_parent = TC_H_MAKE(TC_H_CLSACT, direction) },
	};
	struct nlmsghdr reply[2048], *message;
	int len;

	if (send(sock, &request, sizeof(request), 0) < 0)
		return -errno;
	while ((len = recv(sock, reply, sizeof(reply), 0)) > 0) {
		for (message = reply; NLMSG_OK(message, len); message = NLMSG_NEXT(message, len)) {
			/* A kernel without tc answers with an error, and has no filters. */
			if (message->nlmsg_type != RTM_NEWTFILTER)
				return 0;
			if (keep(found, program_of_filter(message)))
				return -E2BIG;
		}
	}
	return -errno;
}

int interface__programs(int ifindex, __u32 *ids)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, xdp);
	__u32 attached[MAX_PER_HOOK], count, i, hook;
	struct found found = { ids };
	int sock, err;

	err = bpf_xdp_query(ifindex, 0, &xdp);
	err = err ?: keep(&found, xdp.drv_prog_id) ?: keep(&found, xdp.skb_prog_id);

	for (hook = 0; hook < ARRAY_SIZE(link_hooks); hook++) {
		count = MAX_PER_HOOK;
		/* This fails where the kernel or the device has no such hook. */
		if (bpf_prog_query(ifindex, link_hooks[hook], 0, NULL, attached, &count))
			continue;
		for (i = 0; i < count && !err; i++)
			err = keep(&found, attached[i]);
	}

	sock = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (sock < 0)
		return -errno;
	err = err ?: find_filters(&found, sock, ifindex, TC_H_MIN_INGRESS);
	err = err ?: find_filters(&found, sock, ifindex, TC_H_MIN_EGRESS);
	close(sock);
	return err ?: found.count;
}
