/* SPDX-License-Identifier: GPL-2.0 */
/* What each numbered rule drops. The programs and the tests both follow this. */
#ifndef __TAILCALL_RULES_H
#define __TAILCALL_RULES_H

enum rule_kind {
	RULE_SOURCE, /* anything from one /24 */
	RULE_UDP,    /* a reflection attack: UDP from one port to one victim */
	RULE_TCP,    /* a SYN flood: SYN without ACK to one port */
	NR_RULE_KINDS,
};

#define RULE_KIND(n) ((n) % NR_RULE_KINDS)
#define RULE_NETWORK(n) (0x64400000 + ((n) << 8)) /* within 100.64.0.0/10 */
#define RULE_VICTIM(n) (0x64600000 + (n))
#define RULE_PORT(n) (10000 + (n))

#define RULE_TCP_SYN 0x02
#define RULE_TCP_ACK 0x10

#endif /* __TAILCALL_RULES_H */
