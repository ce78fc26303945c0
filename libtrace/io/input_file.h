/* The text files that a command line names, where "-" is standard input. */
#pragma once

#include <stdbool.h>

#include "libtrace/io/line.h"

struct input_kind {
	const char *record; /* what a usable line is, such as "a stack" */
	const char *source; /* where to get such a file */
	int max_line_bytes;
};

struct input_file {
	const char *name; /* for messages */
	FILE *stream;
};

/* Reports its failure. */
int input_file__open(struct input_file *file, const char *path);
void input_file__done(struct input_file *file);
#define OWNED_INPUT __attribute__((cleanup(input_file__done)))

/*
 * Takes the result of reading. Reports a failure, of which a file with no usable line is one, and
 * warns of skipped lines. Among several, a file may be empty, as log rotation leaves one, or
 * hold another tool's lines, as a folder of histories does.
 */
int input_file__conclude(const struct input_file *file, const struct input_kind *kind, int err,
			 const struct line_tally *lines, bool is_one_of_several);
