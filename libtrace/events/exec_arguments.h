/* The arguments in a struct exec_event, as a list and as a line. */
#pragma once

#include "bpf/abi/calls/execsnoop.h"
#include "libtrace/io/columns.h"

/* It points into itself. */
struct exec_arguments {
	char text[EXEC_TEXT_BYTES + 1]; /* the path, then each argument */
	const char *first, *end;	/* of the arguments */
	const char *shown;		/* the first that follows the path in a line */
	bool is_cut, ends_in_part;	/* the second: the last argument is itself cut */
	bool is_quoted;
};

/* Keeps at most max_count of them, or all for 0. */
void exec_arguments__read(struct exec_arguments *arguments, const struct exec_event *event,
			  size_t max_count);

/* The path and the arguments, with spaces between them and nothing escaped. Returns `line`. */
const char *exec_arguments__join(const struct exec_arguments *arguments,
				 char line[static EXEC_TEXT_BYTES + 1]);

/* Its context is the struct exec_arguments. JSON gets "path", "argv" and "truncated". */
extern const struct cell_type cell__exec_arguments;
