// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "prog_run.h"
#include "progs/tailcall_rules.h"
#include "rules.h"

static struct flow attack(int rule)
{
	struct flow flow = ordinary_flow;

	flow.ip_option_words = rule % 2; /* so that the ports must be found, not assumed */
	switch (RULE_KIND(rule)) {
	case RULE_SOURCE:
		flow.saddr = RULE_NETWORK(rule) + 7;
		break;
	case RULE_UDP:
		flow.protocol = IPPROTO_UDP;
		flow.sport = RULE_PORT(rule);
		flow.daddr = RULE_VICTIM(rule);
		break;
	default:
		flow.dport = RULE_PORT(rule);
		flow.tcp_flags = RULE_TCP_SYN;
	}
	return flow;
}

static struct flow near_miss(int rule)
{
	struct flow flow = attack(rule);

	switch (RULE_KIND(rule)) {
	case RULE_SOURCE:
		flow.saddr = RULE_NETWORK(rule) - 1;
		break;
	case RULE_UDP:
		flow.protocol = IPPROTO_TCP;
		break;
	default:
		flow.tcp_flags |= RULE_TCP_ACK;
	}
	return flow;
}

static bool gives(int prog_fd, const char *name, int rule, struct flow flow, long expected)
{
	struct packet packet = packet__build(flow);
	long verdict = prog_run__once(prog_fd, &packet);

	if (verdict != expected)
		PRINT_FAIL("%s, rule %d: the verdict is %ld and should be %s\n", name, rule,
			   verdict, expected == XDP_DROP ? "XDP_DROP" : "XDP_PASS");
	return verdict == expected;
}

bool rules__verify(int prog_fd, const char *name, int first, int count)
{
	int rule;

	for (rule = first; rule < first + count; rule++)
		if (!gives(prog_fd, name, rule, attack(rule), XDP_DROP) ||
		    !gives(prog_fd, name, rule, near_miss(rule), XDP_PASS))
			return false;
	return gives(prog_fd, name, rule, attack(rule), XDP_PASS);
}
