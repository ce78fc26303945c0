/* The figures of many runs of usecheck and tstates, each over time. */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/io/time_axis.h"
#include "libtrace/use/units.h"

/* A value is unusual from this many times the median. */
#define UNUSUAL_FACTOR 4
#define THREADS_KIND "threads"

/* A figure that is followed through every run. Any other is kept only where it was flagged. */
struct headline {
	const char *kind, *key; /* as in usecheck's lines, or THREADS_KIND and a state */
	double scale;		/* the least value that fills a plot */
	double unusual_from;	/* the least that can be unusual; 0 for none */
	const char *heading;	/* if it has a column in the table of periods */
};
#define HEADLINES 25
extern const struct headline headlines[HEADLINES];

/* A figure in one run's window. */
struct reading {
	uint64_t start_ns, end_ns;
	double value;
	const char *who; /* the top service or process, or NULL */
	bool is_flagged, is_unusual;
};

/* The strings here and in its readings are the history's own, and printable. */
struct series {
	const char *host, *scope;
	const char *subject; /* such as "disk sda" */
	const char *name;    /* in words */
	enum unit unit;
	const struct headline *headline; /* or NULL */
	size_t subject_rank;
	VEC(struct reading) readings; /* once finished, in order of time */

	double usual;		    /* the median; NaN without a headline */
	const struct reading *peak; /* among those that stand out, if any does */
};

/* The windows of the runs that would have shown a series, and so where no flag means none. */
struct checks {
	VEC(struct time_axis) windows;
};

/* Readings of one series that stand out, with none between them that does not. */
struct episode {
	const struct series *series;
	uint64_t start_ns, end_ns;
	size_t runs;
	const struct reading *peak;
};

struct history {
	struct pool strings;
	struct table series; /* to a struct series; once finished, by host and subject */
	struct table hosts;  /* the addresses of their names, as keys */
	struct table checks; /* from a host and a scope */
	struct table windows;

	/* Set by history__finish(). */
	struct time_axis axis;
	size_t runs;
	VEC(struct episode) episodes; /* in order of time */
	size_t lesser_episodes;	      /* that were left out */
};

/* Where a line comes from. The subject is that of a struct series. */
struct origin {
	const char *host, *kind, *subject;
	const char
		*scope; /* what a run must be asked for to have such a line, as a cgroup; or NULL */
	struct time_axis window;
};

void history__init(struct history *history);
void history__done(struct history *history);
#define OWNED_HISTORY __attribute__((cleanup(history__done)))

/* A printable copy, which the history keeps. Give the next two only such strings. */
const char *history__string(struct history *history, const char *text);
/* Notes that a run covered the window, whatever it saw. */
void history__add_run(struct history *history, const struct origin *origin);
/* Takes the reading's times from the origin. */
void history__add(struct history *history, const struct origin *origin, const char *key,
		  struct reading reading);

/*
 * Finds what is usual among all the readings, then keeps those that began in a range whose ends
 * are 0 if open. Of each series' episodes it keeps the worst so many, or all for 0. Call it once.
 */
void history__finish(struct history *history, struct time_axis range, size_t max_episodes);

const struct checks *history__checks(const struct history *history, const struct series *series);
const struct headline *headline__find(const char *kind, const char *key);

static inline bool reading__stands_out(const struct reading *reading)
{
	return reading->is_flagged || reading->is_unusual;
}

/* One that stands out, or else the larger. Either may be NULL. */
const struct reading *reading__worse(const struct reading *a, const struct reading *b);
