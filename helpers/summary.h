/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_SUMMARY_H
#define __TAILCOST_SUMMARY_H

/*
 * The lines that a person reads. A runner hides what a passing test prints, so
 * these go to descriptor 1 directly, unless the runner collects them in fd.
 */
void summary__redirect(int fd);

/* The kernel, the CPU and what its clock is worth. Printed once, before the first figure. */
void summary__introduce(void);

__attribute__((format(printf, 1, 2))) void summary__line(const char *format, ...);

/* What a reader must know about a test's figures. It goes in the summary and the results. */
__attribute__((format(printf, 2, 3))) void summary__note(const char *test, const char *format, ...);

/* Skip the current test or subtest, with the reason in its log and in the summary. */
__attribute__((format(printf, 2, 3))) void summary__skip(const char *name, const char *format, ...);

#endif /* __TAILCOST_SUMMARY_H */
