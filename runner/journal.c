// SPDX-License-Identifier: GPL-2.0
/*
 * Tells vmtest.sh how far the run has got, on the serial port that $TAILCOST_JOURNAL
 * names. If the kernel then panics or hangs, the host knows in which subtest, and
 * has the records of the tests before it. After a run that passed it has the whole
 * results file. Each message is one gzip member.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <zlib.h>

#include "runner.h"

static int port = -1, records = -1;
static off_t sent;
static gzFile out;

void journal__start(int records_fd)
{
	const char *path = getenv("TAILCOST_JOURNAL");

	port = path ? open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC) : -1;
	out = port < 0 ? NULL : gzdopen(port, "w1");
	records = records_fd;
}

static void send_message(void)
{
	gzflush(out, Z_FINISH);
	tcdrain(port);
}

void journal__begin(const char *test, const char *subtest)
{
	if (!out)
		return;
	gzprintf(out, "begin %s%s%s", test, subtest ? "/" : "", subtest ?: "");
	send_message();
}

void journal__send_records(void)
{
	char *text;

	if (!out || records < 0)
		return;
	text = output__read(records, sent, -1);
	sent += (off_t)strlen(text);
	gzputs(out, text);
	send_message();
	free(text);
}

/* A worker calls this, since the messages of several would be mixed up. */
void journal__stop(void)
{
	out = NULL;
}
