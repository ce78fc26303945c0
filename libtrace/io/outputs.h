/* Every -o of a run. Each gets the same reports, through the writer of its format. */
#pragma once

#include "libtrace/cli/word_list.h"
#include "libtrace/io/output.h"

struct output_options {
	/* The table for the tool's kind of data. It ends with {}, and its first is the default. */
	const struct writer *writers;
	struct word_list paths; /* "-", or none at all, for stdout */
	enum format format;	/* with several paths, for those whose endings name none */
	int64_t keep;		/* files of each series; 0 for all */
};

cli_setter outputs__set_format;
void outputs__offer_formats(struct cli_option *row);

/* --format offers what the writers have. Give it a help text only to say more than their names. */
#define OPTS_OUTPUT(options, ...)                                                                  \
	CLI_OPTION('o', "output", "FILE", word_list__add, &(options)->paths,                       \
		   "write to FILE, in the format its ending names; may be repeated"),              \
		CLI_RANGE(0, "keep", "N", &(options)->keep, 1, INT32_MAX,                          \
			  "with {time} in FILE, remove all but the newest N such files"),          \
		CLI_OPTION(0, "format", "NAME", outputs__set_format, (options), "" __VA_ARGS__,    \
			   .complete = outputs__offer_formats, .exclusive = &(options)->format)
#define OPT_FOLDED(options)                                                                        \
	CLI_CHOICE('f', "folded", &(options)->format, FORMAT_FOLDED, "one line per stack")
#define OPT_JSON(options)                                                                          \
	CLI_CHOICE('j', "json", &(options)->format, FORMAT_JSON, "one JSON object per line")

struct outputs {
	VEC(struct output *) all; /* at least one */
};

/* Settles each format and checks that each file can be written. Reports its failure. */
int outputs__open(const struct output_options *options, struct outputs **ret_outputs);
/* A file that was not committed is left as it was. */
void outputs__free(struct outputs *outputs);
DEFINE_OWNED(outputs, outputs__free)

/* The first in that format, or NULL. For a format that changes what is collected: ask once. */
struct output *outputs__find(const struct outputs *outputs, enum format format);
/* The one on standard output, or NULL. */
struct output *outputs__find_stdout(const struct outputs *outputs);

/*
 * An output that fails is reported and dropped, and the others carry on, since an incident happens
 * once. So these three fail only when none is left.
 */
int outputs__write(struct outputs *outputs, const void *report);
/* For a second kind of data, whose writers keep no state. A format that they lack gets nothing. */
int outputs__write_with(struct outputs *outputs, const struct writer *writers, const void *report);
int outputs__flush(struct outputs *outputs);
/* As output__begin_interval(). With no call, {time} is when the outputs were opened. */
void outputs__begin_interval(struct outputs *outputs, uint64_t wall_ns, uint64_t interval_ns);
/* Puts the new files in place. Returns a dropped output's error; -EPIPE only if all had that. */
int outputs__commit(struct outputs *outputs);

/* Adds a banner, or nothing for NULL, to those in text. A terminal shows it in any case. */
void outputs__announce(struct outputs *outputs, const char *banner);
