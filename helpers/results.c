// SPDX-License-Identifier: GPL-2.0
/* The results file: JSON Lines, one write() a record, so that workers can share it. */
#include <test_progs.h>

#include "machine.h"
#include "outfile.h"
#include "results.h"
#include "settings.h"

static int results_fd = -1;
static int results_err;
static bool started;

static void finish_at_exit(void)
{
	int err = results__finish();

	if (err)
		dprintf(STDERR_FILENO, "cannot write $%s: %s\n", SETTING_RESULTS, strerror(-err));
}

/* Upstream's runner knows nothing of results, so the first record opens the file. */
static int open_from_settings(void)
{
	const char *path = getenv(SETTING_RESULTS), *problem;
	struct outfile file;
	int fd;

	if (!path)
		return -1;
	problem = outfile__prepare(&file, path, OUTFILE_RESULTS);
	fd = problem ? -1 : outfile__append(&file);
	if (fd < 0)
		PRINT_FAIL("cannot write %s: %s.\n", path, problem ?: strerror(errno));
	else
		atexit(finish_at_exit);
	return fd;
}

static struct json *begin(struct record *record, const char *type)
{
	record->json = (struct json){ .out = open_memstream(&record->text, &record->len) };
	if (!record->json.out)
		abort();
	json__open(&record->json, NULL, '{');
	json__string(&record->json, "type", type);
	return &record->json;
}

struct json *record__begin(struct record *record, const char *type, const char *test)
{
	if (!started)
		results__start(open_from_settings());
	json__string(begin(record, type), "test", test);
	return &record->json;
}

void record__end(struct record *record)
{
	json__close(&record->json, '}');
	fputc('\n', record->json.out);
	fclose(record->json.out);
	errno = ENOSPC; /* what a short write means */
	if (results_fd >= 0 && write(results_fd, record->text, record->len) != (ssize_t)record->len)
		results_err = results_err ?: -errno;
	free(record->text);
}

void results__start(int fd)
{
	time_t now = time(NULL);
	struct record record;
	struct json *json;
	char date[32];

	started = true;
	results_fd = fd;
	if (fd < 0)
		return;

	strftime(date, sizeof(date), "%FT%TZ", gmtime(&now));
	json = begin(&record, "run");
	json__string(json, "tool", "tailcost");
	json__number(json, "format", RESULTS_FORMAT);
	json__string(json, "date", date);
	json__string(json, "label", getenv("TAILCOST_LABEL") ?: "");
	json__string(json, "origin", getenv("TAILCOST_ORIGIN") ?: "");
	json__string(json, "imitates", getenv("TAILCOST_IMITATES") ?: "");
	machine__describe(json);
	record__end(&record);
}

int results__finish(void)
{
	struct record record;

	begin(&record, "end");
	record__end(&record);
	results_fd = -1;
	return results_err;
}
