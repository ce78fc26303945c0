/*
 * Who or what a histogram's time was spent waiting for. The cause "other" is not kept: it is
 * whatever remains of the histogram's sum, so the shares that are written always add up to that.
 */
#pragma once

#include <stdio.h>

#include "libtrace/base/table.h"
#include "libtrace/io/json.h"
#include "libtrace/io/prom.h"

#define BLAME_OTHER "other"

/* A cause, or else a process. The strings are from one pool, and those of a process untrusted. */
struct culprit {
	const char *cause;
	const char *comm, *service;
	uint64_t tgid; /* 0 outside the tool's PID namespace, or for several processes */
};

/* All zeroes is none, as in the snapshots of a run that blamed nobody. */
struct blame {
	bool exists;
	struct table shares; /* from a struct culprit to its nanoseconds */
	uint64_t sum_ns;
};

/* The caller keeps the sum within the histogram's. */
void blame__add(struct blame *blame, const struct culprit *culprit, uint64_t ns);
void blame__merge(struct blame *into, const struct blame *from);
void blame__done(struct blame *blame);

/* Each writes nothing where there is none. sum_ns is the histogram's. */
void blame__write_text(const struct blame *blame, uint64_t sum_ns, FILE *out);
void blame__write_json(const struct blame *blame, uint64_t sum_ns, struct json *json);
/* `measure` is what follows "tracewell_" in the name. */
void blame__add_metrics(const struct blame *blame, uint64_t sum_ns, const char *measure,
			const struct labels *group, const struct labels *fixed, struct prom *prom);
