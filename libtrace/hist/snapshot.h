/* One histogram with what it measured, where and when: a line of a JSON Lines file. */
#pragma once

#include <stdbool.h>

#include "libtrace/hist/blame.h"
#include "libtrace/hist/hist.h"
#include "libtrace/hist/request_figures.h"
#include "libtrace/io/labels.h"

/* The host of a report that several hosts went into. */
#define SEVERAL_HOSTS "*"

/* The strings are borrowed, usually from a pool. Those of the group and host are untrusted. */
struct snapshot {
	const char *tool;
	const char *variant; /* NULL, or a word when the tool measured another thing than usual */
	const char *host;
	const char *comm;	   /* NULL, or the name of the group's process or thread */
	uint64_t start_ns, end_ns; /* since the Unix epoch */
	uint64_t observed_ns;	   /* after a merge, the time traced, added over hosts; else 0 */
	enum hist_unit unit;	   /* of the rows that it is shown in */
	struct labels group;	   /* what sets it apart from the others of its interval */
	const char *title;	   /* in text, in place of the group: NULL for that, "" for none */
	struct labels watched; /* what the whole run timed, if the user chooses that: a function */
	struct labels fixed;   /* from --label, on every line of the run */
	uint64_t lost;	       /* events that are in no histogram of the interval */
	struct hist hist;
	struct request_figures requests;
	struct blame blame; /* owned, like the histogram */
};

/* All zeroes is an empty list. */
struct snapshot_list {
	VEC(struct snapshot) all;
};

static inline uint64_t snapshot__observed_ns(const struct snapshot *snapshot)
{
	return snapshot->observed_ns ?: snapshot->end_ns - snapshot->start_ns;
}

/* Whether they are of one measure, one host, one span and one kind of run. */
bool snapshot__same_report(const struct snapshot *a, const struct snapshot *b);
/* Adds the events and the loss, and widens the span. 0 or -EOVERFLOW. */
int snapshot__merge(struct snapshot *into, const struct snapshot *from);

/* By tool and variant, start, host, end, then group. For qsort(). */
int snapshot__compare(const void *a, const void *b);

/* Frees the histograms too. */
void snapshot_list__done(struct snapshot_list *list);
#define OWNED_SNAPSHOTS __attribute__((cleanup(snapshot_list__done)))
