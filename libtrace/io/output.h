/* Where a tool's data goes, and in which format. Needs no privilege and no libbpf. */
#pragma once

#include <stdio.h>

#include "libtrace/base/owned.h"
#include "libtrace/cli/cli.h"
#include "libtrace/io/outlet.h"
#include "libtrace/io/format.h"

struct output_options {
	const char *path; /* NULL or "-" for stdout */
	enum format format;
	unsigned int formats;	    /* FORMAT_BIT()s that the tool can write, besides the default */
	enum format default_format; /* text unless set */
};

cli_setter output__set_format;
extern const char *const output_format_names[];

#define OPTS_OUTPUT(options, formats_text)                                                         \
	CLI_STRING('o', "output", "FILE", &(options)->path,                                        \
		   "write to FILE, in the format that its ending names"),                          \
		CLI_OPTION(0, "format", "NAME", output__set_format, (options), formats_text,       \
			   .words = output_format_names, .exclusive = &(options)->format)
#define OPT_FOLDED(options)                                                                        \
	CLI_CHOICE('f', "folded", &(options)->format, FORMAT_FOLDED, "one line per stack")
#define OPT_JSON(options)                                                                          \
	CLI_CHOICE('j', "json", &(options)->format, FORMAT_JSON, "one JSON object per line")

struct output;

/* Settles the format and checks that the file can be written. Reports its failure. */
int output__open(const struct output_options *options, struct output **ret_output);
/* A file that was not committed is left as it was. */
void output__free(struct output *output);
DEFINE_OWNED(output, output__free)

enum format output__format(const struct output *output);
FILE *output__stream(const struct output *output);
struct outlet *output__outlet(struct output *output);
bool output__is_stdout(const struct output *output);
/* The regular file that output__commit() will replace, or NULL. */
const char *output__replaced_path(const struct output *output);
/* Reports a failure to write, and returns it. */
int output__explain(const struct output *output, int err);

/*
 * What narrowed the run, as options: a file of totals keeps runs with different ones apart. It is
 * "" for a whole system's trace, and NULL when nothing was added, as in the readers of files.
 */
void output__add_filter(struct output *output, const char *option, const char *value);
const char *output__filter(const struct output *output);

/* Ends a report. JSON lines are appended to their file now. -EPIPE is not reported. */
int output__flush(struct output *output);
/* Flushes, then puts the new file in the old one's place. */
int output__commit(struct output *output);
