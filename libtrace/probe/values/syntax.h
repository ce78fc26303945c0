/* What users write: probes, values and conditions. Parsing needs no privilege and no kernel. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/probe/probe.h"
#include "libtrace/base/macros.h"

#define VALUE_NAME_SIZE 48

struct syntax_error {
	size_t position; /* in bytes, from 0 */
	const char *message;
};

/* Says where in the text of `what`, such as "--where", the mistake is. Returns CLI_BAD_USAGE. */
int syntax_error__report(const struct syntax_error *error, const char *what, const char *text);

enum probe_kind {
	PROBE_KERNEL,
	PROBE_USER,
	PROBE_TRACEPOINT,
	PROBE_USDT,
};

struct probe_spec {
	enum probe_kind kind;
	char *binary;	     /* user probes; empty for the target's program */
	char *group;	     /* a tracepoint's category, a USDT probe's provider, or NULL */
	const char *pattern; /* the rest of the text */
};

/* The parsers return false, with the error filled in. */
bool probe_spec__parse(const char *text, struct probe_spec *spec, struct syntax_error *error);
void probe_spec__done(struct probe_spec *spec);
#define OWNED_SPEC __attribute__((cleanup(probe_spec__done)))

enum value_style {
	VALUE_UNTYPED, /* 64 bits, of which nothing is known */
	VALUE_SIGNED,
	VALUE_UNSIGNED,
	VALUE_HEX,
	VALUE_TEXT,
	VALUE_FLOAT,
};

/* Such as "count" or "retval:s32". */
struct value_ref {
	char name[VALUE_NAME_SIZE];
	enum value_style style; /* VALUE_UNTYPED unless a type was written */
	uint8_t size;		/* 0 unless the type has one */
	size_t position;
};

bool value_ref__parse(const char *text, struct value_ref *ref, struct syntax_error *error);

struct comparison {
	struct value_ref value;
	struct probe_test test;
	double real; /* a number's value, whichever way it was written */
	bool is_negative;
	bool is_fraction; /* written as one, so test.number is not set */
};

/* Comparisons that must all hold. */
struct where {
	struct comparison comparisons[PROBE_MAX_TESTS];
	size_t count;
};

bool where__parse(const char *text, struct where *where, struct syntax_error *error);
