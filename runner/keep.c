// SPDX-License-Identifier: GPL-2.0
/* --results: keeps what the finished tests measured, however the run ends. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner.h"

/* The names are worked out beforehand, so that a signal handler can write the file. */
struct target {
	char path[PATH_MAX + 16];
	char aside[PATH_MAX + 32]; /* always the same, so the next run clears what a kill left */
};

static struct {
	int records;		 /* the scratch file that the tests write to */
	volatile off_t finished; /* how much of it is from tests that have ended */
	pid_t owner;
	bool is_stream, had_earlier;
	struct target file, failed;
} kept;

static void name_target(struct target *target, const char *path, const char *suffix)
{
	char *folder = dirname(strdupa(path)), *name = basename(strdupa(path));

	snprintf(target->path, sizeof(target->path), "%s%s", path, suffix);
	snprintf(target->aside, sizeof(target->aside), "%s/.%s.partial", folder, name);
}

static bool write_file(const char *path, int flags, off_t size)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
	ssize_t len = 0;
	char buf[8192];
	off_t at = 0;

	if (fd < 0)
		return false;
	while (at < size && len >= 0) {
		len = pread(kept.records, buf, MIN((off_t)sizeof(buf), size - at), at);
		len = len > 0 ? write(fd, buf, len) : -1;
		at += len;
	}
	return !close(fd) && len >= 0;
}

static bool replace(const struct target *target, off_t size)
{
	int error;

	unlink(target->aside);
	if (write_file(target->aside, O_CREAT | O_EXCL, size) &&
	    !rename(target->aside, target->path))
		return true;
	error = errno;
	unlink(target->aside);
	errno = error;
	return false;
}

static bool publish(off_t size, bool failed)
{
	if (kept.is_stream)
		return write_file(kept.file.path, 0, size);
	if (failed && !replace(&kept.failed, size))
		return false;
	return (failed && kept.had_earlier) || replace(&kept.file, size);
}

void keep__what_finished(void)
{
	static const char message[] = "test_progs: the finished tests' results are in ";

	if (getpid() != kept.owner || !kept.finished || !publish(kept.finished, true) ||
	    kept.is_stream)
		return;
	(void)!write(real_stderr, message, strlen(message));
	(void)!write(real_stderr, kept.failed.path, strlen(kept.failed.path));
	(void)!write(real_stderr, "\n", 1);
}

static void on_stop(int signal)
{
	keep__what_finished();
	raise(signal);
}

/* The results were asked for, so the run outlasts the reader of its output. */
static void on_broken_pipe(int signal)
{
}

static void catch_signals(void)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM };
	struct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND }, before;
	size_t i;

	sigfillset(&action.sa_mask);
	for (i = 0; i < sizeof(signals) / sizeof(*signals); i++)
		if (!sigaction(signals[i], NULL, &before) && before.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	/* Not SIG_IGN, which the programs that a test starts would inherit. */
	signal(SIGPIPE, on_broken_pipe);
}

void keep__start(int records, const char *path)
{
	char resolved[PATH_MAX];
	struct stat st;
	bool exists = !stat(path, &st);

	if (!*path)
		errx(EXIT_SETUP, "--results needs a file name");
	if (exists && S_ISDIR(st.st_mode))
		errx(EXIT_SETUP, "cannot write %s: it is a folder", path);
	kept.is_stream = exists && !S_ISREG(st.st_mode);
	kept.had_earlier = exists && st.st_size;
	if (access(kept.is_stream ? path : dirname(strdupa(path)), W_OK))
		err(EXIT_SETUP, "cannot write %s", path);

	name_target(&kept.file, !kept.is_stream && realpath(path, resolved) ? resolved : path, "");
	name_target(&kept.failed, path, ".failed");
	kept.records = records;
	kept.owner = getpid();
	catch_signals();
}

void keep__mark_finished(void)
{
	if (kept.owner)
		kept.finished = lseek(kept.records, 0, SEEK_END);
}

void keep__all(bool failed)
{
	sigset_t all, before;

	if (!kept.owner)
		return;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	kept.finished = 0;
	if (!publish(lseek(kept.records, 0, SEEK_END), failed))
		err(EXIT_SETUP, "cannot write %s", kept.file.path);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (failed && kept.had_earlier && !kept.is_stream)
		warnx("%s is left as it was; this run's results are in %s", kept.file.path,
		      kept.failed.path);
}
