/* SPDX-License-Identifier: GPL-2.0 */
/* The runner's own types. Tests see none of this. */
#ifndef __RUNNER_H
#define __RUNNER_H

#include <linux/types.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "filter.h"
#include "helpers/outfile.h"

#define EXIT_NO_TEST 2
#define EXIT_SETUP 3

#define MAX_SUBTESTS 1024

struct graph;
struct json;

struct options {
	struct selection selection;
	int verbosity;
	int workers;
	bool list, count, print_jump, print_return, no_error_summary;
	const char *json, *snapshot;
	double seconds; /* for which to profile the snapshot's programs, or 0 */
	bool misses;
	char **programs; /* for the snapshot; ends in NULL */
};

struct subtest {
	char name[128];
	bool selected, failed, skipped;
	off_t log_start, log_end; /* within the test's subtest_log */
};

/* Lives in shared memory, so that what a worker did outlasts the worker. */
struct test {
	const char *name;
	void (*run)(void);
	bool serial;
	int number;
	bool selected, finished, failed, skipped, force_log;
	int log, subtest_log; /* descriptors; -1 when the output is not captured */
	pid_t worker;
	int nr_subtests;
	struct subtest *current;
	struct subtest subtests[MAX_SUBTESTS];
};

/* Over an array that ends in a test without a name. */
#define for_each_test(test, tests) for ((test) = (tests); (test)->name; (test)++)

extern struct options options;
extern int real_stderr; /* the user's, while a test's output is captured */

/* options.c */
void options__parse(int argc, char **argv);

/* execute.c */
void execute__all(struct test *tests);

/* report.c */
bool report__has_result(const struct test *test); /* false if all of it was skipped */
void report__subtest_line(const struct test *test, const struct subtest *subtest);
void report__outcomes(const struct test *test); /* in the results */
void report__test(const struct test *test);
int report__totals(const struct test *tests, int summary_fd); /* returns the exit status */
void report__json(const struct test *tests);		      /* for -J */

/* interface.c */
#define INTERFACE_MAX_PROGRAMS 512
int interface__programs(int ifindex, __u32 *ids); /* returns how many, or a negative errno */

/*
 * select.c: add the programs that the selectors name, with all that their arrays lead to, or exit.
 * The list ends in NULL. An empty one stands for all programs that use a prog array.
 */
void select__programs(struct graph *graph, char **selectors);

/* attachments.c */
void attachments__write(const struct graph *graph, struct json *json); /* in an open graph record */

/* snapshot.c */
int snapshot__write(const char *path, char **selectors); /* the exit status */

/* output.c */
int output__scratch_file(void);
char *output__read(int fd, off_t start, off_t end); /* end is -1 for all; the caller frees */

/* keep.c */
void keep__prepare(struct outfile *file, const char *path, enum outfile_kind kind); /* or exit */
void keep__start(int records_fd, const char *path); /* path is NULL without --results */
void keep__mark_finished(bool measured); /* a test has ended; measured is false if it skipped */
void keep__what_finished(void); /* save that much as a failed run; safe in a signal handler */
void keep__results(bool failed);
void keep__summary(int fd); /* make the contents of fd the file of -J */

/* journal.c */
void journal__start(int records_fd);
void journal__begin(const char *test, const char *subtest);
void journal__send_records(void);
void journal__stop(void);

#endif /* __RUNNER_H */
