// SPDX-License-Identifier: GPL-2.0
/* Writes the files that the user names, so that a slip in a name destroys nothing. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "outfile.h"

#define RUN_RECORD "{\"type\":\"run\",\"tool\":\"tailcost\""
#define SNAPSHOT_RECORD ",\"test\":\"snapshot\""
#define SUMMARY_START "{\"success\":"

static const char *const wrong_kind[] = {
	[OUTFILE_RESULTS] = "it exists, and is not a results file. Choose another name",
	[OUTFILE_SNAPSHOT] = "it exists, and is not a snapshot. Choose another name",
	[OUTFILE_SUMMARY] = "it exists, and is not a summary from -J. Choose another name",
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* Whether the file is absent, empty, or of the kind that is being written. */
static bool may_replace(const struct outfile *file)
{
	int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	static char head[64 * 1024];
	ssize_t len, i, kept = 0;
	bool is_snapshot;

	if (fd < 0)
		return errno == ENOENT;
	len = read(fd, head, sizeof(head) - 1);
	close(fd);
	if (len <= 0)
		return !len;

	/* An editor may have added white space, or the three bytes of a byte order mark. */
	for (i = 0; i < len; i++)
		if (!head[i] || !strchr(" \t\r\n\xef\xbb\xbf", head[i]))
			head[kept++] = head[i];
	head[kept] = '\0';
	if (file->kind == OUTFILE_SUMMARY)
		return starts_with(head, SUMMARY_START);
	is_snapshot = strstr(head, SNAPSHOT_RECORD);
	return starts_with(head, RUN_RECORD) && is_snapshot == (file->kind == OUTFILE_SNAPSHOT);
}

static bool names_descriptor(const char *path)
{
	return !fnmatch("/proc/*/fd/*", path, 0);
}

/*
 * Set the path and its temporary name. Unlike realpath(), this follows a link to a file
 * that does not exist yet, and stops at a descriptor's link in /proc, as /dev/stdout has.
 */
static bool follow_links(struct outfile *file, const char *path)
{
	char next[2 * PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
	const char *name;
	ssize_t len;

	snprintf(next, sizeof(next), "%s", path);
	for (;;) {
		name = basename(strdupa(next));
		if (!realpath(dirname(next), folder))
			return false;
		errno = ENAMETOOLONG;
		if (snprintf(file->path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
			return false;
		len = readlink(file->path, target, sizeof(target) - 1);
		if (len < 0 || names_descriptor(file->path))
			break;
		target[len] = '\0';
		snprintf(next, sizeof(next), "%s/%s", *target == '/' ? "" : folder, target);
	}
	/* Always the same name, so that the next run removes what a killed one left. */
	return snprintf(file->aside, sizeof(file->aside), "%s/.%.240s.partial", folder, name) > 0;
}

/* The descriptor that the shell opened for this file, as with "3>>log" or ">log", or -1. */
static int own_descriptor(const char *path, const struct stat *st)
{
	struct stat other;
	char own[32];
	int fd;

	snprintf(own, sizeof(own), "/proc/%d/", getpid());
	if (starts_with(path, own) && names_descriptor(path))
		return (int)strtol(strrchr(path, '/') + 1, NULL, 10);
	for (fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (!fstat(fd, &other) && other.st_dev == st->st_dev && other.st_ino == st->st_ino)
			return fd;
	return -1;
}

/* A descriptor is copied, since opening its link anew would forget the offset and O_APPEND. */
static const char *open_stream(struct outfile *file, int fd)
{
	if (fd < 0)
		file->stream = open(file->path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
	else if (fcntl(fd, F_GETFD) || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return "that descriptor was not opened for writing";
	else
		file->stream = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return file->stream < 0 ? strerror(errno) : NULL;
}

const char *outfile__prepare(struct outfile *file, const char *path, enum outfile_kind kind)
{
	struct stat st = { .st_mode = S_IFREG };
	int fd;

	*file = (struct outfile){ .kind = kind, .stream = -1 };
	if (!*path)
		return "the file name is empty";
	/* This also refuses a loop of links, and a link that fs.protected_symlinks forbids. */
	if (stat(path, &st) && errno != ENOENT)
		return strerror(errno);
	if (S_ISDIR(st.st_mode) || path[strlen(path) - 1] == '/')
		return "it is a folder";
	if (S_ISBLK(st.st_mode))
		return "it is a block device";
	if (!follow_links(file, path))
		return strerror(errno);

	fd = own_descriptor(file->path, &st);
	if (fd >= 0 || !S_ISREG(st.st_mode) || names_descriptor(file->path))
		return open_stream(file, fd);
	if (access(dirname(strdupa(file->path)), W_OK) || (st.st_size && access(path, R_OK)))
		return strerror(errno);
	file->had_earlier = st.st_size;
	return may_replace(file) ? NULL : wrong_kind[kind];
}

static bool copy(int from, int to, off_t size)
{
	char buf[8192];
	ssize_t len;
	off_t at;

	for (at = 0; at < size; at += len) {
		len = pread(from, buf, MIN((off_t)sizeof(buf), size - at), at);
		len = len > 0 ? write(to, buf, len) : -1;
		if (len < 0)
			return false;
	}
	return true;
}

bool outfile__write(const struct outfile *file, int fd, off_t size)
{
	struct stat earlier;
	int aside, error;
	bool ok;

	if (file->stream >= 0)
		return copy(fd, file->stream, size);
	/* Ask again, since another file may have taken the name during the run. */
	if (!may_replace(file)) {
		errno = EEXIST;
		return false;
	}
	unlink(file->aside);
	aside = open(file->aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (aside < 0)
		return false;
	if (!stat(file->path, &earlier))
		fchmod(aside, earlier.st_mode & 0777);
	ok = copy(fd, aside, size);
	if (!close(aside) && ok && !rename(file->aside, file->path))
		return true;
	error = errno;
	unlink(file->aside);
	errno = error;
	return false;
}

int outfile__append(const struct outfile *file)
{
	if (file->stream >= 0)
		return file->stream;
	return open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}
