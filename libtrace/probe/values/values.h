/* Ties the names that a user wrote to the arguments that a probe has. */
#pragma once

#include "libtrace/probe/values/arguments.h"

/* A value that a test or a column wants. */
struct wanted_value {
	struct value_ref ref;
	const char *what, *text;	     /* where it was written, for messages */
	const struct comparison *comparison; /* NULL for a column */
	bool is_at_end;			     /* of a pair */
	bool is_of_task;		     /* such as comm; not an argument */
	enum value_style style;		     /* set by the first binding */
	bool is_bound;
	bool has_warned;
};

bool value_ref__is_result(const struct value_ref *ref);
/* NULL if the probe has no such argument. */
const struct probe_argument *value_ref__find(const struct value_ref *ref,
					     const struct probe_arguments *arguments);
/* pid, tid, cpu and comm of the running task, each also with a '$' in front; or NULL. */
const struct probe_argument *value_ref__find_of_task(const struct value_ref *ref);

/* Says how to fetch the value at one probe. Reports a mistake, by position, as CLI_BAD_USAGE. */
int wanted_value__bind(struct wanted_value *value, const char *probe,
		       const struct probe_arguments *arguments, struct probe_fetch *ret_fetch);
int wanted_value__refuse(const struct wanted_value *value, const char *format, ...) PRINTF_LIKE(2);
