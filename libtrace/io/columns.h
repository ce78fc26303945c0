/*
 * One table of columns gives a row as text and as JSON. A table ends with {}, and may be built at
 * run time. Where the two orders differ, list a field twice: with a heading, and with a key.
 */
#pragma once

#include <stddef.h>

#include "libtrace/io/json.h"

struct cell {
	const struct column *column;
	const void *row;
	const void *field; /* within the row */
	uint64_t wall_ns;  /* the row's time, since the Unix epoch */
	int width;	   /* for printf's "%*": 0 where padding would end the line */
	bool is_csv;
};

/* Each may be NULL if no column needs it. */
struct cell_type {
	void (*prepare)(const struct cell *cell); /* once for each row, however many outputs */
	void (*print)(const struct cell *cell, FILE *out);
	void (*print_below)(const struct cell *cell, FILE *out);   /* whole lines, as for a stack */
	void (*write)(const struct cell *cell, struct json *json); /* any keys, or none */
};

struct column {
	const char *heading; /* NULL: not in the line of text */
	int width;	     /* negative to align left */
	const char *key;     /* NULL: not in JSON */
	const struct cell_type *type;
	size_t offset, size; /* of the field */
	int decimals; /* of a number; for cell__text, the bytes that a line of text has room for */
	const char *const *words;
	const bool *when; /* if given, the column exists only while this is true */
	void *context;	  /* for a type of your own */
};

/* More fields may follow. */
#define COLUMN(row_type, member, heading_, width_, key_, type_, ...)                               \
	COLUMN_OF_ROW(heading_, width_, key_, type_, .offset = offsetof(row_type, member),         \
		      .size = sizeof(((row_type *)0)->member), __VA_ARGS__)
/* For a type that reads the whole row, its time or the context. */
#define COLUMN_OF_ROW(heading_, width_, key_, type_, ...)                                          \
	{                                                                                          \
		.heading = (heading_), .width = (width_), .key = (key_), .type = &(type_),         \
		__VA_ARGS__                                                                        \
	}

extern const struct cell_type cell__unsigned; /* of 1, 2, 4 or 8 bytes */
extern const struct cell_type cell__signed;   /* of 4 bytes */
extern const struct cell_type
	cell__text; /* an array of untrusted characters; in text, ? if empty */
extern const struct cell_type cell__flag; /* a bool, in JSON only */
extern const struct cell_type cell__word; /* the field, or 0 if there is none, indexes `words` */
/* From 64 bits of nanoseconds, which JSON keeps. */
extern const struct cell_type cell__seconds, cell__milliseconds, cell__microseconds;
/* The same, but 0 is unknown: - in text, and null in JSON. */
extern const struct cell_type cell__known_milliseconds;
/* Seconds since the first row that was printed, from a field of nanoseconds. In text only. */
extern const struct cell_type cell__elapsed;
/* From what wait() gives. JSON gets "exit_code", or else "signal" and "core_dumped". */
extern const struct cell_type cell__wait_status;
/* The row's local time, in text only. */
extern const struct cell_type cell__time_of_day;

/* The field as cell__unsigned reads it. */
uint64_t cell__number(const struct cell *cell);
/* Pads text that is safe to print. */
void cell__print(const struct cell *cell, const char *text, FILE *out);

void columns__prepare(const struct column *columns, const void *row);
void columns__print_header(const struct column *columns, FILE *out);
void columns__print(const struct column *columns, const void *row, uint64_t wall_ns, FILE *out);
/* With no row, the headings. */
void columns__print_csv(const struct column *columns, const void *row, uint64_t wall_ns, FILE *out);
/* Adds to an object that is open. */
void columns__write(const struct column *columns, const void *row, uint64_t wall_ns,
		    struct json *json);
