// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lists.h"

/* The room doubles each time that n reaches a power of two. */
void *list__grow(void *items, size_t n, size_t item_size)
{
	if (!(n & (n - 1)))
		items = realloc(items, (n ? 2 * n : 1) * item_size);
	if (!items)
		abort();
	memset((char *)items + n * item_size, 0, item_size);
	return items;
}

bool names__has(const struct names *names, const char *name)
{
	size_t i;

	for (i = 0; i < names->n; i++)
		if (!strcmp(names->items[i], name))
			return true;
	return false;
}

void names__add(struct names *names, const char *name)
{
	if (!names__has(names, name))
		*APPEND(names->items, names->n) = name;
}

void names__add_all(struct names *names, const struct names *others)
{
	size_t i;

	for (i = 0; i < others->n; i++)
		names__add(names, others->items[i]);
}

void names__free(struct names *names)
{
	free(names->items);
	*names = (struct names){};
}

const char *names__join(const struct names *names, size_t limit)
{
	static char text[2048];
	size_t i, len;

	snprintf(text, sizeof(text), "%s", names->n ? "" : "none");
	for (i = 0; i < names->n && i <= limit; i++) {
		len = strlen(text);
		if (i == limit)
			snprintf(text + len, sizeof(text) - len, " and %zu more", names->n - i);
		else
			snprintf(text + len, sizeof(text) - len, "%s%s", i ? ", " : "",
				 names->items[i]);
	}
	return text;
}
