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
	char length[16];

	snprintf(length, sizeof(length), "len%02u", id->length);
	*buf = '\0';
	append(buf, id->variant);
	append(buf, id->key);
	if (id->has_length)
		append(buf, length);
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
	if (id->metric)
		json__string(json, "metric", id->metric);
}
