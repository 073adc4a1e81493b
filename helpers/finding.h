/* SPDX-License-Identifier: GPL-2.0 */
/* The records from which vmtest.sh judges whether a patched kernel is correct. */
#ifndef __TAILCOST_FINDING_H
#define __TAILCOST_FINDING_H

/*
 * Record something that the kernel has or does. latest is the value in the newest
 * released kernel, which tells a backport from a regression.
 */
void finding__behaviour(const char *test, const char *name, const char *value, const char *latest);

/* Fail the current subtest, and put the text in its log and in the results. */
void finding__failure(const char *test, const char *subtest, const char *text);

#endif /* __TAILCOST_FINDING_H */
