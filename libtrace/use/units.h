/* The units of usecheck's figures, in text and at the end of their keys. */
#pragma once

#include "libtrace/io/quantity.h"

enum unit {
	UNIT_COUNT,
	UNIT_RATIO,
	UNIT_SECONDS,
	UNIT_BYTES,
	UNIT_PER_SECOND,
	UNIT_BYTES_PER_SECOND,
};

/* Such as "1.5 MiB/s". Infinity is "none". */
struct quantity unit__format(double value, enum unit unit);

/* The caller frees what these three return. */
char *key__with_unit(const char *name, enum unit unit);
char *key__without_unit(const char *key, enum unit *ret_unit);
char *key__in_words(const char *key);
