/* Files of named numbers, as /proc and the cgroup tree have many. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "libtrace/base/vec.h"

#define COUNTER_NAME_SIZE 64
#define COUNTER_MAX_VALUES 20

enum counter_layout {
	COUNTERS_NAMED,	 /* a name, then numbers: stat, meminfo, net/dev, pressure, cpu.stat */
	COUNTERS_DEVICE, /* two numbers before the name: diskstats */
	COUNTERS_PAIRED, /* a line of names over one of numbers, read as "TcpInErrs": net/snmp */
	COUNTERS_BARE,	 /* numbers only, in a row named "": cpu.max, memory.current */
};

struct counter_row {
	char name[COUNTER_NAME_SIZE];
	unsigned int count;
	double values[COUNTER_MAX_VALUES]; /* "max" is infinity; words and fractions are left out */
};

/* All zeroes is an empty one. */
struct counters {
	VEC(struct counter_row) rows; /* in the file's order */
	int err;		      /* why the file could not be read */
};

void counters__parse(struct counters *counters, FILE *file, enum counter_layout layout);
/* The path is relative to a directory's descriptor, as for openat(). */
void counters__read(struct counters *counters, int directory, const char *path,
		    enum counter_layout layout);
void counters__done(struct counters *counters);
#define OWNED_COUNTERS __attribute__((cleanup(counters__done)))

const struct counter_row *counters__find(const struct counters *counters, const char *name);
/* NaN if there is no such number. The row may be NULL. */
double counter_row__value(const struct counter_row *row, unsigned int index);
double counters__value(const struct counters *counters, const char *name, unsigned int index);
