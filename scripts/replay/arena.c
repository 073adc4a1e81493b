// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "arena.h"

#define PAGE 4096UL
#define HUGE_PAGE (2UL << 20)

static size_t mapped_size(const struct arena *arena)
{
	return roundup(arena->size + 1, arena->huge_pages ? HUGE_PAGE : PAGE);
}

int arena__map(struct arena *arena)
{
	/* Ask for a random address, or mmap() gives back the one that was just freed. */
	uintptr_t hint = (1UL << 44) + random() % (1UL << 24) * PAGE;
	size_t spare = (mapped_size(arena) - arena->size) / PAGE;
	void *start;

	hint -= arena->huge_pages ? hint % HUGE_PAGE : 0;
	start = mmap((void *)hint, mapped_size(arena), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return -errno;
	/* Ask for huge pages. Without them a return costs a few cycles more than in the kernel. */
	if (arena->huge_pages)
		madvise(start, mapped_size(arena), MADV_HUGEPAGE);
	arena->start = start;
	arena->next = arena->start + random() % spare * PAGE;
	return 0;
}

int arena__seal(const struct arena *arena)
{
	if (arena->is_code && mprotect(arena->start, mapped_size(arena), PROT_READ | PROT_EXEC))
		return -errno;
	return 0;
}

uint8_t *arena__take(struct arena *arena, size_t size)
{
	arena->next += size;
	return arena->next - size;
}

void arena__unmap(struct arena *arena)
{
	if (arena->start)
		munmap(arena->start, mapped_size(arena));
	arena->start = NULL;
}
