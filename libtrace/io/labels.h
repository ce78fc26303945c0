/* Names and values that set data apart from other data of its kind, such as disk = sda. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libtrace/base/pool.h"

/* The most that a file or a command line may give. The functions here have no limit. */
#define LABELS_MAX 32

struct label {
	const char *name, *value; /* the value is untrusted */
	bool is_number;		  /* the value is decimal digits, and a number in JSON */
};

/* A borrowed list, which is never changed in place: copy it freely. All zeroes is an empty one. */
struct labels {
	const struct label *items;
	size_t count;
};

/* Lasts to the end of the block: LABELS({ .name = "kind", .value = kind }) */
#define LABELS(...)                                                                                \
	((struct labels){ (const struct label[]){ __VA_ARGS__ },                                   \
			  sizeof((const struct label[]){ __VA_ARGS__ }) / sizeof(struct label) })

/* Declares `label`, a pointer to each in turn. */
#define LABELS_FOR_EACH(labels, label) VEC_FOR_EACH(labels, label)

/*
 * Each makes the list one longer. The pool keeps the new list and its strings, so equal lists that
 * were built in one pool have the same `items`, which can serve as a key.
 */
void labels__append(struct labels *labels, struct pool *pool, struct label label);
void labels__add(struct labels *labels, struct pool *pool, const char *name, const char *value);
void labels__add_number(struct labels *labels, struct pool *pool, const char *name, uint64_t value);

/* Appends each of `more`. */
void labels__extend(struct labels *labels, struct pool *pool, const struct labels *more);

const struct label *labels__find(const struct labels *labels, const char *name);
/* An order for display: numbers by value, text by bytes. */
int labels__compare(const struct labels *a, const struct labels *b);
/* Such as "disk = sda, flags = Read", made printable; empty with no labels. The caller frees it. */
char *labels__describe(const struct labels *labels);

struct json;
/* A key for each, in the object that is open. */
void labels__write_json(const struct labels *labels, struct json *json);
