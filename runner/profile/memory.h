/* SPDX-License-Identifier: GPL-2.0 */
/* Arrays for the profiler, which exits if there is no memory. */
#ifndef __RUNNER_PROFILE_MEMORY_H
#define __RUNNER_PROFILE_MEMORY_H

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "../runner.h"

static inline void *or_exit(void *memory)
{
	if (!memory)
		errx(EXIT_SETUP, "out of memory for the profile");
	return memory;
}

/* A zeroed array. It has one item to spare, since calloc() may return NULL for none. */
#define zeroed(count, size) or_exit(calloc((size_t)(count) + 1, size))

/* Add an item to the end of an array. */
#define append(array, count, item)                                                     \
	do {                                                                           \
		(array) = or_exit(reallocarray(array, (count) + 1, sizeof(*(array)))); \
		(array)[(count)++] = (item);                                           \
	} while (0)

#endif /* __RUNNER_PROFILE_MEMORY_H */
