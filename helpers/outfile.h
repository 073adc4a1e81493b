/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_OUTFILE_H
#define __TAILCOST_OUTFILE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum outfile_kind {
	OUTFILE_RESULTS,
	OUTFILE_SNAPSHOT,
	OUTFILE_SUMMARY, /* of -J */
};

/* A file that the user named as an output. docs/commands.md has the rule that it follows. */
struct outfile {
	enum outfile_kind kind;
	int stream;		   /* an open descriptor, pipe or device; -1 for a regular file */
	bool had_earlier;	   /* it is a regular file, and was not empty */
	char path[PATH_MAX];	   /* with every link followed */
	char aside[PATH_MAX + 16]; /* written first, and then renamed to path */
};

/* Check that the file may be written, without changing it. Returns NULL, or why it may not. */
const char *outfile__prepare(struct outfile *file, const char *path, enum outfile_kind kind);

/*
 * Make the first size bytes of fd the file's contents, all of them or none.
 * A signal handler may call this. Returns false with errno set on failure.
 */
bool outfile__write(const struct outfile *file, int fd, off_t size);

/* Open the file to add to its end. Returns a descriptor, or -1 with errno set. */
int outfile__append(const struct outfile *file);

#endif /* __TAILCOST_OUTFILE_H */
