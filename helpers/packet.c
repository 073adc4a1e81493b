// SPDX-License-Identifier: GPL-2.0
/* Frames for BPF_PROG_TEST_RUN. None of them reaches a wire, so checksums are left out. */
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>

#include "packet.h"

#define PAYLOAD_LEN 10

const struct flow ordinary_flow = {
	.saddr = 0xc0000201, /* 192.0.2.1 */
	.daddr = 0xc6336401, /* 198.51.100.1 */
	.sport = 49152,
	.dport = 443,
	.protocol = IPPROTO_TCP,
	.tcp_flags = TH_ACK,
};

static void append(struct packet *packet, const void *header, size_t len)
{
	memcpy(packet->bytes + packet->len, header, len);
	packet->len += len;
}

struct packet packet__build(struct flow flow)
{
	struct tcphdr tcp = {
		.th_sport = htons(flow.sport),
		.th_dport = htons(flow.dport),
		.th_off = sizeof(tcp) / 4,
		.th_flags = flow.tcp_flags,
	};
	struct udphdr udp = {
		.uh_sport = htons(flow.sport),
		.uh_dport = htons(flow.dport),
		.uh_ulen = htons(sizeof(udp) + PAYLOAD_LEN),
	};
	size_t l4_len = flow.protocol == IPPROTO_TCP ? sizeof(tcp) : sizeof(udp);
	size_t options_len = 4UL * flow.ip_option_words;
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = (sizeof(ip) + options_len) / 4,
		.tot_len = htons(sizeof(ip) + options_len + l4_len + PAYLOAD_LEN),
		.ttl = IPDEFTTL,
		.protocol = flow.protocol,
		.saddr = htonl(flow.saddr),
		.daddr = htonl(flow.daddr),
	};
	struct ethhdr eth = { .h_proto = htons(ETH_P_IP) };
	struct packet packet = {};

	append(&packet, &eth, sizeof(eth));
	append(&packet, &ip, sizeof(ip));
	packet.len += options_len;
	append(&packet, flow.protocol == IPPROTO_TCP ? (void *)&tcp : (void *)&udp, l4_len);
	packet.len += PAYLOAD_LEN;
	return packet;
}
