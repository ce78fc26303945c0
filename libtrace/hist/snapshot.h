/* One histogram with what it measured, where and when: a line of a JSON Lines file. */
#pragma once

#include <stdbool.h>

#include "libtrace/hist/hist.h"

#define GROUP_MAX_LABELS 3
/* The host of a report that several hosts went into. */
#define SEVERAL_HOSTS "*"

struct label {
	const char *name, *value;
	bool is_number; /* the value is decimal digits, and a number in JSON */
};

/* What sets a histogram apart from the others of its interval, such as disk = sda. */
struct group {
	unsigned int count; /* 0 when the tool did not split its events */
	struct label labels[GROUP_MAX_LABELS];
};

/* The strings are borrowed, usually from a pool. Those of the group and host are untrusted. */
struct snapshot {
	const char *tool;
	const char *variant; /* NULL, or a word when the tool measured another thing than usual */
	const char *host;
	const char *comm;	   /* NULL, or the name of the group's process or thread */
	uint64_t start_ns, end_ns; /* since the Unix epoch */
	uint64_t observed_ns;	   /* after a merge, the time traced, added over hosts; else 0 */
	enum hist_unit unit;	   /* of the rows that it is shown in */
	struct group group;
	struct group watched; /* what the whole run timed, if the user chooses that: a function */
	uint64_t lost;	      /* events that are in no histogram of the interval */
	struct hist hist;
};

/* All zeroes is an empty list. */
struct snapshot_list {
	VEC(struct snapshot) all;
};

const struct label *group__find(const struct group *group, const char *name);
/* An order for display: numbers by value, text by bytes. */
int group__compare(const struct group *a, const struct group *b);
/* Such as "disk = sda, flags = Read", made printable; empty with no labels. The caller frees it. */
char *group__describe(const struct group *group);

static inline uint64_t snapshot__observed_ns(const struct snapshot *snapshot)
{
	return snapshot->observed_ns ?: snapshot->end_ns - snapshot->start_ns;
}

/* Whether the two measure the same thing, and so may be merged. */
bool snapshot__same_measure(const struct snapshot *a, const struct snapshot *b);
/* Whether they are also of one host, one span and one thing watched. */
bool snapshot__same_report(const struct snapshot *a, const struct snapshot *b);
/* Adds the events and the loss, and widens the span. 0 or -EOVERFLOW. */
int snapshot__merge(struct snapshot *into, const struct snapshot *from);

/* By tool and variant, start, host, end, then group. For qsort(). */
int snapshot__compare(const void *a, const void *b);

/* Frees the histograms too. */
void snapshot_list__done(struct snapshot_list *list);
#define OWNED_SNAPSHOTS __attribute__((cleanup(snapshot_list__done)))
