// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "case.h"

static void append(char name[CASE_NAME_LEN], const char *field)
{
	size_t len = strlen(name);

	if (field)
		snprintf(name + len, CASE_NAME_LEN - len, "%s%s", len ? "/" : "", field);
}

const char *case__name(const struct case_id *id, char buf[CASE_NAME_LEN])
{
	char length[16], stage[16];

	snprintf(length, sizeof(length), "len%02u", id->length);
	snprintf(stage, sizeof(stage), "stage%02u", id->stage);
	*buf = '\0';
	append(buf, id->variant);
	append(buf, id->key);
	if (id->has_length)
		append(buf, length);
	if (id->stage)
		append(buf, stage);
	append(buf, id->program);
	append(buf, id->metric);
	return buf;
}

void case__write(const struct case_id *id, struct json *json)
{
	if (id->variant)
		json__string(json, "variant", id->variant);
	if (id->key)
		json__string(json, "key", id->key);
	if (id->has_length)
		json__number(json, "length", id->length);
	if (id->stage) {
		json__number(json, "stage", id->stage);
		json__string(json, "stage_program", id->program);
	}
	if (id->metric)
		json__string(json, "metric", id->metric);
}
