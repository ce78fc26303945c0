/* Which service each process is in, and how long each one's cgroups have run and stalled so far. */
#pragma once

#include "libtrace/base/pool.h"

enum stall {
	STALL_CPU,
	STALL_MEMORY,
	STALL_IO,
	STALLS,
};

/* The address of a pool's string. */
typedef const char *service_part_key;

/* The processes that are in the same cgroups. Its strings are in the pool. */
struct service_part {
	service_part_key key;
	const char *service;
	const char *path, *path_in_v2; /* as /proc/PID/cgroup has them; the second may be "" */
	bool has_cpuacct;	       /* v1 counts its CPU time under the same path */
	double anonymous_bytes;
	/* The cgroup's own counters. NaN if it has none, or if they take in other parts. */
	double cpu_seconds, stall_seconds[STALLS];
};

struct service_sample {
	struct table parts;	/* from a service_part_key to a struct service_part */
	struct table processes; /* from a uint32_t tgid to a service_part_key */
};

/* For the tgids that are a table's keys. Give both samples of a window one pool. */
void service_sample__take(struct service_sample *sample, const struct table *processes,
			  struct pool *strings);
void service_sample__done(struct service_sample *sample);

/* NULL if the process had ended. */
const struct service_part *service_sample__find(const struct service_sample *sample, uint32_t tgid);
