/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_LINES_H
#define __RUNNER_LINES_H

#include <stddef.h>

/* Cut the blanks from both ends, in place. */
char *line__trim(char *text);

/*
 * Read the file of an option's @FILE. take() gets each line that has more than blanks and
 * a # comment, and its number. Returns 0, take()'s error, or -EILSEQ if it is not text.
 */
int lines__read(const char *path, int (*take)(char *line, size_t number, void *ctx), void *ctx);

const char *lines__problem(int err);

#endif /* __RUNNER_LINES_H */
