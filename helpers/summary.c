// SPDX-License-Identifier: GPL-2.0
#include <sys/utsname.h>
#include <test_progs.h>

#include "machine.h"
#include "results.h"
#include "summary.h"

static const char *const clock_notes[] = {
	[CLOCK_KIND_REAL] =
		"Loops over one packet are hot-cache figures: a lower bound under real traffic.\n"
		"Each is the median over n fresh loads, with its 95% interval.",
	[CLOCK_KIND_ICOUNT] = "Emulated: these are exact instruction counts, blind to stalls.",
	[CLOCK_KIND_EMULATED] = "Emulated: function was checked, and no time is reported.",
};

static int summary_fd = STDOUT_FILENO;

void summary__redirect(int fd)
{
	summary_fd = fd;
}

void summary__line(const char *format, ...)
{
	char line[5120];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	dprintf(summary_fd, "%s\n", line);
}

void summary__introduce(void)
{
	static bool done;
	struct utsname uts;

	if (done)
		return;
	done = true;
	uname(&uts);
	summary__line("Kernel: %s", uts.release);
	summary__line("CPU:    %s", machine__cpu_in_full());
	if (machine__clock_is_unverified())
		summary__line("No time is reported: on %s the suite cannot tell an emulator from a "
			      "CPU. If this is one, set TAILCOST_CLOCK=real.",
			      uts.machine);
	else
		summary__line("%s", clock_notes[machine__clock()]);
	if (machine__probe_bpf() > 0)
		summary__line("BPF run-time stats are on, and add two clock reads to every run.");
}

void summary__note(const char *test, const char *format, ...)
{
	struct record record;
	char text[5000];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	summary__line("  %s", text);
	json__string(record__begin(&record, "note", test), "text", text);
	record__end(&record);
}

void summary__skip(const char *name, const char *format, ...)
{
	struct record record;
	char reason[400];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);

	printf("%s:SKIP:%s\n", name, reason);
	summary__line("%s skipped: %s", name, reason);
	json__string(record__begin(&record, "skip", name), "reason", reason);
	record__end(&record);
	test__skip();
}
