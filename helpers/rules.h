/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_RULES_H
#define __TAILCOST_RULES_H

#include <stdbool.h>

/*
 * Assert that an XDP program holds exactly the rules from number first to
 * first + count - 1 of progs/tailcall_rules.h. For each rule it must drop a
 * packet that no other rule matches, and pass one that misses by a single field.
 */
bool rules__verify(int prog_fd, const char *name, int first, int count);

#endif /* __TAILCOST_RULES_H */
