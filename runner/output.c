// SPDX-License-Identifier: GPL-2.0
/* Output is gathered in memory, so that a run that is cut short leaves no file behind. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner.h"

int output__scratch_file(void)
{
	int fd = memfd_create("test_progs", MFD_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
		err(EXIT_SETUP, "cannot make a scratch file");
	return fd;
}

char *output__read(int fd, off_t start, off_t end)
{
	char *text;

	if (end < 0)
		end = fd < 0 ? start : lseek(fd, 0, SEEK_END);
	text = calloc(1, end - start + 1);
	if (!text || (end > start && pread(fd, text, end - start, start) < 0))
		err(EXIT_SETUP, "cannot read a scratch file");
	return text;
}

void output__check_writable(const char *path)
{
	char *copy = strdupa(path);
	struct stat st;
	bool exists = !stat(path, &st);

	if (!*path)
		errx(EXIT_SETUP, "--results needs a file name");
	if (exists && S_ISDIR(st.st_mode))
		errx(EXIT_SETUP, "cannot write %s: it is a folder", path);
	if (access(exists && !S_ISREG(st.st_mode) ? path : dirname(copy), W_OK))
		err(EXIT_SETUP, "cannot write %s", path);
}

static bool write_file(const char *path, const char *mode, const char *text)
{
	FILE *file = fopen(path, mode);
	bool written;

	if (!file)
		return false;
	written = fputs(text, file) >= 0;
	return !fclose(file) && written;
}

static bool replace_file(const char *path, const char *text)
{
	char aside[PATH_MAX + 32];
	int error;

	snprintf(aside, sizeof(aside), "%s.%d.tmp", path, getpid());
	if (write_file(aside, "wxe", text) && !rename(aside, path))
		return true;
	error = errno;
	unlink(aside);
	errno = error;
	return false;
}

void output__publish(int fd, const char *path, bool failed)
{
	char *text = output__read(fd, 0, -1), target[PATH_MAX + 8];
	struct stat st;
	bool exists = !stat(path, &st), written;

	if (exists && !S_ISREG(st.st_mode)) {
		written = write_file(path, "we", text);
	} else if (exists && failed && st.st_size) {
		snprintf(target, sizeof(target), "%s.failed", path);
		written = replace_file(target, text);
		warnx("%s is left as it was; this run's results are in %s", path, target);
	} else {
		written = replace_file(realpath(path, target) ?: path, text);
	}
	if (!written)
		err(EXIT_SETUP, "cannot write %s", path);
	free(text);
}
