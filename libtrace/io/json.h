/*
 * Writes compact JSON to a stream, placing the commas. A key is NULL in an array and at the top.
 * Write errors are left in the stream, for ferror().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Keys may be added under the same number, but never removed or given another meaning. */
#define JSON_SCHEMA 1

struct json {
	FILE *out;
	bool needs_comma;
};

#define JSON_TO(stream) ((struct json){ .out = (stream) })

void json__begin_object(struct json *json, const char *key);
void json__end_object(struct json *json);
void json__begin_array(struct json *json, const char *key);
void json__end_array(struct json *json);

/* A line of JSON Lines, which opens with the keys that every tool's have: schema, tool and host. */
void json__begin_line(struct json *json, const char *tool, const char *host);
/* The writer is then ready for the next. */
void json__end_line(struct json *json);

/*
 * Takes any bytes. Invalid UTF-8 becomes U+FFFD. Control characters, '<', '>' and '&' are escaped,
 * so the result is also safe on a terminal and inside an HTML <script>.
 */
void json__string(struct json *json, const char *key, const char *text);
void json__u64(struct json *json, const char *key, uint64_t value);
void json__i64(struct json *json, const char *key, int64_t value);
/* Infinities and NaN, which JSON lacks, become null. */
void json__double(struct json *json, const char *key, double value);
void json__null(struct json *json, const char *key);
void json__bool(struct json *json, const char *key, bool value);
/* An RFC 3339 string in UTC, from nanoseconds since the Unix epoch. */
void json__time(struct json *json, const char *key, uint64_t wall_ns);
/* "start" and "end", as such times. */
void json__span(struct json *json, uint64_t start_ns, uint64_t end_ns);
