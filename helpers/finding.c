// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "finding.h"
#include "results.h"

void finding__behaviour(const char *test, const char *name, const char *value, const char *latest)
{
	struct record record;
	struct json *json = record__begin(&record, "behaviour", test);

	json__string(json, "name", name);
	json__string(json, "value", value);
	json__string(json, "latest", latest);
	record__end(&record);
	printf("%s: %s\n", name, value);
}

void finding__failure(const char *test, const char *subtest, const char *text)
{
	struct record record;
	struct json *json;

	PRINT_FAIL("\n%s\n", text);
	json = record__begin(&record, "failure", test);
	json__string(json, "subtest", subtest);
	json__string(json, "text", text);
	record__end(&record);
}
