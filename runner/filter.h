/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_FILTER_H
#define __RUNNER_FILTER_H

#include <stdbool.h>
#include <stddef.h>

#define MAX_TEST_NUMBER 9999

struct pattern {
	char *test, *subtest; /* subtest may be NULL */
	bool glob;	      /* the whole name must match, not a part of it */
};

struct patterns {
	struct pattern *items;
	size_t n;
};

struct numbers {
	bool given;
	bool has[MAX_TEST_NUMBER + 1];
};

struct selection {
	struct patterns allow, deny;
	struct numbers tests, subtests;
};

/* Add "test[/subtest],..." or "@file". Returns 0 or a negative errno. */
int patterns__add(struct patterns *patterns, const char *arg, bool glob);

/* Add "1,3-5[/2,4]". Returns 0 or -EINVAL. */
int selection__add_numbers(struct selection *selection, const char *arg);

bool selection__has_test(const struct selection *selection, int number, const char *name);
bool selection__has_subtest(const struct selection *selection, const char *test, int number,
			    const char *name);

#endif /* __RUNNER_FILTER_H */
