// SPDX-License-Identifier: GPL-2.0
/* A JSON writer, since the helpers may link only what the selftests do. */
#include <limits.h>

#include "json.h"

static void put_string(FILE *out, const char *text)
{
	const unsigned char *c;

	fputc('"', out);
	for (c = (const unsigned char *)text; *c; c++) {
		if (*c == '"' || *c == '\\')
			fprintf(out, "\\%c", *c);
		else if (*c < ' ')
			fprintf(out, "\\u%04x", *c);
		else
			putc_unlocked(*c, out);
	}
	fputc('"', out);
}

static void put_key(struct json *json, const char *key)
{
	if (json->comma)
		fputc(',', json->out);
	json->comma = true;
	if (key) {
		put_string(json->out, key);
		fputc(':', json->out);
	}
}

void json__open(struct json *json, const char *key, char bracket)
{
	put_key(json, key);
	fputc(bracket, json->out);
	json->comma = false;
}

void json__close(struct json *json, char bracket)
{
	fputc(bracket, json->out);
	json->comma = true;
}

void json__string(struct json *json, const char *key, const char *value)
{
	put_key(json, key);
	if (value)
		put_string(json->out, value);
	else
		fputs("null", json->out);
}

void json__number(struct json *json, const char *key, double value)
{
	put_key(json, key);
	/* Most are small and whole, and an emulated guest is slow to print a double. */
	if (value >= 0 && value <= INT_MAX && value == (int)value)
		fprintf(json->out, "%d", (int)value);
	else
		fprintf(json->out, "%.10g", value);
}

void json__bool(struct json *json, const char *key, bool value)
{
	put_key(json, key);
	fputs(value ? "true" : "false", json->out);
}

void json__hex(struct json *json, const char *key, const unsigned char *bytes, size_t len)
{
	static const char digits[] = "0123456789abcdef";
	size_t i;

	put_key(json, key);
	fputc('"', json->out);
	for (i = 0; i < len; i++) {
		putc_unlocked(digits[bytes[i] >> 4], json->out);
		putc_unlocked(digits[bytes[i] & 0xf], json->out);
	}
	fputc('"', json->out);
}
