// SPDX-License-Identifier: GPL-2.0
/* Fails the test with a reason, which also goes into the results. */
#include <test_progs.h>

#include "../results.h"
#include "object.h"

/* People mail results, so no message may quote a packet, or a value of --set or --put. */
int part__fail(const struct part *part, const char *format, ...)
{
	static char last[4096];
	struct record record;
	struct json *json;
	char text[sizeof(last)] = "";
	va_list args;
	int len;

	len = snprintf(text, sizeof(text), "%.200s: ", part->file.path);
	va_start(args, format);
	vsnprintf(text + len, sizeof(text) - len, format, args);
	va_end(args);

	/* One fault can stop both the load of all programs and that of a path. */
	if (!strcmp(text, last))
		return -EREPORTED;
	memcpy(last, text, sizeof(last));
	printf("%s\n", text);
	test__fail();
	json = record__begin(&record, "failure", OBJECT_TEST);
	json__string(json, "subtest", part->name);
	json__string(json, "text", text);
	record__end(&record);
	return -EREPORTED;
}

int object__check(const struct object *o, int err, const char *step)
{
	if (err >= 0 || err == -EREPORTED)
		return err;
	if (err == -EBUSY)
		return object__fail(o,
				    "cannot %s: signals or other tasks interrupted every attempt. "
				    "Try again on a quieter machine.",
				    step);
	return object__fail(o, "cannot %s: %s.", step, strerror(-err));
}

int object__fail_as_unsteady(const struct object *o)
{
	return object__fail(o, "a packet takes different paths from run to run, even with the maps "
			       "put back. Does it go by the time, or by chance?");
}
