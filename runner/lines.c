// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lines.h"

#define UTF8_BOM "\xef\xbb\xbf"

char *line__trim(char *text)
{
	size_t len;

	while (isspace((unsigned char)*text))
		text++;
	for (len = strlen(text); len && isspace((unsigned char)text[len - 1]); len--)
		text[len - 1] = '\0';
	return text;
}

int lines__read(const char *path, int (*take)(char *line, size_t number, void *ctx), void *ctx)
{
	FILE *file = fopen(path, "re");
	size_t size = 0, number = 0;
	char *line = NULL, *text;
	ssize_t len;
	int err = 0;

	if (!file)
		return -errno;
	while (!err && (len = getline(&line, &size, file)) > 0) {
		size_t bom = strncmp(line, UTF8_BOM, strlen(UTF8_BOM)) ? 0 : strlen(UTF8_BOM);

		if (memchr(line, '\0', len)) {
			err = -EILSEQ;
			break;
		}
		line[strcspn(line, "#")] = '\0';
		text = line__trim(line + bom);
		number++;
		if (*text)
			err = take(text, number, ctx);
	}
	if (!err && ferror(file))
		err = -errno;
	free(line);
	fclose(file);
	return err;
}

const char *lines__problem(int err)
{
	return err == -EILSEQ ? "it is not UTF-8 text" : strerror(-err);
}
