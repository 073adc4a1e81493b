// SPDX-License-Identifier: GPL-2.0
/* Which tests and subtests the command line selects, by upstream's rules. */
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "filter.h"
#include "lines.h"

#define BLANKS " \t\r\n"

static int add_one(struct patterns *patterns, const char *spec, bool glob)
{
	struct pattern *items = reallocarray(patterns->items, patterns->n + 1, sizeof(*items));
	char *test, *slash;

	if (!items)
		return -ENOMEM;
	patterns->items = items;
	test = strdup(spec);
	if (!test)
		return -ENOMEM;
	slash = strchr(test, '/');
	if (slash)
		*slash = '\0';
	items[patterns->n++] = (struct pattern){ test, slash ? slash + 1 : NULL, glob };
	return 0;
}

static int add_list(struct patterns *patterns, char *list, bool glob)
{
	char *spec;
	int err = 0;

	while (!err && (spec = strsep(&list, ","))) {
		spec = line__trim(spec);
		if (*spec)
			err = add_one(patterns, spec, glob);
	}
	return err;
}

struct pattern_file {
	struct patterns *patterns;
	bool glob;
};

static int add_line(char *line, size_t number, void *ctx)
{
	const struct pattern_file *file = ctx;

	return add_list(file->patterns, line, file->glob);
}

int patterns__add(struct patterns *patterns, const char *arg, bool glob)
{
	char *list;
	int err;

	if (arg[0] == '@')
		return lines__read(arg + 1, add_line, &(struct pattern_file){ patterns, glob });
	list = strdup(arg);
	err = list ? add_list(patterns, list, glob) : -ENOMEM;
	free(list);
	return err;
}

/* Moves *text past a number and the blanks around it. Returns -1 if there is none. */
static long take_number(const char **text)
{
	char *end;
	long n;

	*text += strspn(*text, BLANKS);
	if (!isdigit((unsigned char)**text))
		return -1;
	n = strtol(*text, &end, 10);
	*text = end + strspn(end, BLANKS);
	return n <= MAX_TEST_NUMBER ? n : -1;
}

/* Returns what follows the ranges, or NULL. */
static const char *add_ranges(struct numbers *numbers, const char *text)
{
	long first, last;

	numbers->given = true;
	for (;; text++) {
		first = last = take_number(&text);
		if (*text == '-') {
			text++;
			last = take_number(&text);
		}
		if (first < 0 || last < first)
			return NULL;
		while (first <= last)
			numbers->has[first++] = true;
		if (*text != ',')
			return text;
	}
}

int selection__add_numbers(struct selection *selection, const char *arg)
{
	const char *rest = add_ranges(&selection->tests, arg);

	if (rest && *rest == '/')
		rest = add_ranges(&selection->subtests, rest + 1);
	return rest && !*rest ? 0 : -EINVAL;
}

/* Upstream's only wildcard is '*', so the others that fnmatch() knows are escaped. */
static bool matches(const char *pattern, const char *name, bool glob)
{
	char *expanded = malloc(2 * strlen(pattern) + sizeof("**")), *out = expanded;
	bool found;

	if (!expanded)
		abort();
	if (!glob)
		*out++ = '*';
	for (; *pattern; pattern++) {
		if (strchr("?[\\", *pattern))
			*out++ = '\\';
		*out++ = *pattern;
	}
	if (!glob)
		*out++ = '*';
	*out = '\0';
	found = !fnmatch(expanded, name, 0);
	free(expanded);
	return found;
}

/* Whether a pattern matches. If subtest is NULL, one that names a subtest counts only if partly. */
static bool any_matches(const struct patterns *patterns, const char *test, const char *subtest,
			bool partly)
{
	const struct pattern *p;
	size_t i;

	for (i = 0; i < patterns->n; i++) {
		p = &patterns->items[i];
		if (!matches(p->test, test, p->glob))
			continue;
		if (!p->subtest || (subtest ? matches(p->subtest, subtest, p->glob) : partly))
			return true;
	}
	return false;
}

static bool selects(const struct selection *s, const struct numbers *numbers, int number,
		    const char *test, const char *subtest)
{
	if (any_matches(&s->deny, test, subtest, false))
		return false;
	if (any_matches(&s->allow, test, subtest, true))
		return true;
	if (numbers->given)
		return number <= MAX_TEST_NUMBER && numbers->has[number];
	/* A test that only -n picked runs all its subtests. */
	return subtest ? !any_matches(&s->allow, test, NULL, true) : !s->allow.n;
}

bool selection__has_test(const struct selection *selection, int number, const char *name)
{
	return selects(selection, &selection->tests, number, name, NULL);
}

bool selection__has_subtest(const struct selection *selection, const char *test, int number,
			    const char *name)
{
	return selects(selection, &selection->subtests, number, test, name);
}
