/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REPLAY_ARENA_H
#define __TAILCOST_REPLAY_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Memory at a new address for each load, which the plans take their parts of. */
struct arena {
	size_t size;
	bool is_code, huge_pages;
	uint8_t *start, *next;
};

/* These return 0 or a negative errno. */
int arena__map(struct arena *arena);
int arena__seal(const struct arena *arena); /* code becomes executable, and read-only */

uint8_t *arena__take(struct arena *arena, size_t size);
void arena__unmap(struct arena *arena);

#endif /* __TAILCOST_REPLAY_ARENA_H */
