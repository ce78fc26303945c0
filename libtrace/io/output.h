/* One place that a tool's data goes to, in one format. Needs no privilege and no libbpf. */
#pragma once

#include <stdio.h>

#include "libtrace/base/owned.h"
#include "libtrace/cli/cli.h"
#include "libtrace/io/outlet.h"
#include "libtrace/io/format.h"

struct output;

/* One format of one kind of data. Each function reports its failure. */
struct writer {
	enum format format;
	int (*write)(struct output *output, const void *report);
	int (*check)(const struct output *output); /* before tracing; may be NULL */
	/* For what it keeps between reports: see output__state(). `done` may be NULL. */
	size_t state_size;
	void (*done)(void *state);
};

/*
 * Checks that the file, or "-" for stdout, can be written. Reports its failure. A name with {time}
 * makes a series, of which the newest `keep` files stay, or all for 0.
 */
int output__open(const char *path, const struct writer *writer, size_t keep,
		 struct output **ret_output);
/* A file that was not committed is left as it was. */
void output__free(struct output *output);
DEFINE_OWNED(output, output__free)

/* Its path, or "standard output". */
const char *output__name(const struct output *output);
enum format output__format(const struct output *output);
/* The writer's `state_size` bytes for this output, which start as zeroes. */
void *output__state(const struct output *output);
FILE *output__stream(const struct output *output);
struct outlet *output__outlet(struct output *output);
bool output__is_stdout(const struct output *output);
/* Each report then has a file of its own, so a writer must hold nothing back for the last one. */
bool output__is_series(const struct output *output);
/* Whether a whole report stays in memory until it is flushed. */
bool output__gathers_in_memory(const struct output *output);
bool output__has_same_destination(const struct output *a, const struct output *b);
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

/*
 * The first failure sticks: from then on, the calls below do nothing but return it. In a series it
 * costs one file only, and comes back from output__commit().
 */
int output__failure(const struct output *output);
void output__fail(struct output *output, int err);

int output__write(struct output *output, const void *report);
/* Ends a report. JSON lines are appended to their file now. -EPIPE is not reported. */
int output__flush(struct output *output);
/*
 * In a series, ends the file of the interval before, if there was one, and starts the writer's
 * state afresh. `interval_ns` is 0 for a run with one report.
 */
void output__begin_interval(struct output *output, uint64_t wall_ns, uint64_t interval_ns);
/* Flushes, then puts the new file in the old one's place. */
int output__commit(struct output *output);
