/* SPDX-License-Identifier: GPL-2.0 */
/* Arrays that grow, and sets of names. They are small, so running out of memory is fatal. */
#ifndef __TAILCOST_OBJECT_LISTS_H
#define __TAILCOST_OBJECT_LISTS_H

#include <stdbool.h>
#include <stddef.h>

void *list__grow(void *items, size_t n, size_t item_size);

/* Add a zeroed item to an array of n, and return a pointer to it. */
#define APPEND(items, n) ((items) = list__grow(items, n, sizeof(*(items))), &(items)[(n)++])

/* Add to a string in an array of char, as much as fits. */
#define APPEND_TEXT(text, format...) \
	snprintf((text) + strlen(text), sizeof(text) - strlen(text), format)

/* The names are in the order in which they were added, and belong to the caller. */
struct names {
	const char **items;
	size_t n;
};

bool names__has(const struct names *names, const char *name);
void names__add(struct names *names, const char *name);
void names__add_all(struct names *names, const struct names *others);
void names__free(struct names *names);

/* Return "a, b, c", or "a, b and 5 more" past the limit. The text lasts until the next call. */
const char *names__join(const struct names *names, size_t limit);

#endif /* __TAILCOST_OBJECT_LISTS_H */
