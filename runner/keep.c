// SPDX-License-Identifier: GPL-2.0
/* Saves the files of --results and -J. The finished tests' records survive a crash or a signal. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "helpers/settings.h"
#include "runner.h"

static struct {
	int records;		 /* the scratch file that the tests write to */
	volatile off_t finished; /* how much of it is from tests that have ended */
	volatile bool measured;	 /* one of those tests did more than skip */
	pid_t owner;		 /* not a worker; 0 without --results */
	struct outfile results, failed, summary;
} kept;

void keep__prepare(struct outfile *file, const char *path, enum outfile_kind kind)
{
	const char *problem = outfile__prepare(file, path, kind);

	if (problem)
		errx(EXIT_SETUP, "cannot write %s: %s.", *path ? path : "''", problem);
}

static bool would_lose_results(const struct outfile *file)
{
	return file->had_earlier && !kept.measured;
}

/* A failed run goes to FILE.failed, and to FILE too if that held nothing. */
static bool save_failed_run(off_t size)
{
	if (kept.results.stream < 0 && !outfile__write(&kept.failed, kept.records, size))
		return false;
	return kept.results.had_earlier || outfile__write(&kept.results, kept.records, size);
}

void keep__what_finished(void)
{
	static const char message[] = "test_progs: the finished tests' results are in ";

	if (getpid() != kept.owner || !kept.finished || would_lose_results(&kept.failed) ||
	    !save_failed_run(kept.finished) || kept.results.stream >= 0)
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

/* Do nothing: the results are still wanted after the reader of stdout has gone. */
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
	char failed[PATH_MAX + 8];

	if (options.json)
		keep__prepare(&kept.summary, options.json, OUTFILE_SUMMARY);
	if (!path)
		return;
	keep__prepare(&kept.results, path, OUTFILE_RESULTS);
	snprintf(failed, sizeof(failed), "%s.failed", path);
	if (kept.results.stream < 0)
		keep__prepare(&kept.failed, failed, OUTFILE_RESULTS);
	else if (!strcmp(getenv(SETTING_KEEP_DATA) ?: "", KEEP_FOR_REPLAY))
		unsetenv(SETTING_KEEP_DATA); /* vmtest.sh passes a stream on as it is */
	if (options.json && kept.summary.stream < 0 &&
	    (!strcmp(kept.summary.path, kept.results.path) ||
	     !strcmp(kept.summary.path, kept.failed.path)))
		errx(EXIT_SETUP, "-J and --results would both write %s. Choose another name.",
		     options.json);
	kept.records = records;
	kept.owner = getpid();
	catch_signals();
}

void keep__mark_finished(bool measured)
{
	if (!kept.owner)
		return;
	kept.finished = lseek(kept.records, 0, SEEK_END);
	kept.measured |= measured;
}

void keep__results(bool failed)
{
	const char *path = kept.results.path;
	sigset_t all, before;
	off_t size;

	if (!kept.owner)
		return;
	size = lseek(kept.records, 0, SEEK_END);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	kept.finished = 0;
	if (would_lose_results(&kept.results))
		warnx("%s is left as it was, since this run measured nothing", path);
	else if (failed ? !save_failed_run(size) :
			  !outfile__write(&kept.results, kept.records, size))
		err(EXIT_SETUP, "cannot write %s", path);
	else if (failed && kept.results.had_earlier)
		warnx("%s is left as it was; this run's results are in %s", path, kept.failed.path);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

void keep__summary(int fd)
{
	if (!outfile__write(&kept.summary, fd, lseek(fd, 0, SEEK_END)))
		err(EXIT_SETUP, "cannot write %s", options.json);
}
