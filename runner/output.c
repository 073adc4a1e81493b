// SPDX-License-Identifier: GPL-2.0
/* Scratch files in memory, which hold the tests' output and records until they are needed. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runner.h"

int real_stderr = STDERR_FILENO;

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
