/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JSON_H
#define __TAILCOST_JSON_H

#include <stdbool.h>
#include <stdio.h>

struct json {
	FILE *out;
	bool comma; /* the next value follows another */
};

/* The key is NULL for the outermost value and inside an array. */
void json__open(struct json *json, const char *key, char bracket);
void json__close(struct json *json, char bracket);
void json__string(struct json *json, const char *key, const char *value); /* NULL is null */
void json__number(struct json *json, const char *key, double value);
void json__bool(struct json *json, const char *key, bool value);
void json__hex(struct json *json, const char *key, const unsigned char *bytes, size_t len);

#endif /* __TAILCOST_JSON_H */
