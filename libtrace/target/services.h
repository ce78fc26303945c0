/* The host's cgroups by key, with their services' names, for as long as a run may ask. */
#pragma once

#include "libtrace/io/labels.h"
#include "libtrace/sys/loop.h"
#include "libtrace/target/cgroup_watch.h"

struct known_cgroup {
	uint64_t key, parent_key;
	char *path;		    /* as /proc/PID/cgroup has it */
	char *container;	    /* the name of the one that it is in, once that is found */
	uint64_t made_ns, ended_ns; /* monotonic; 0 for before the run, and for not yet */
	bool is_target;		    /* it is in the watch's set */

	uint64_t retry_ns, retry_gap_ns; /* for a container's own cgroup, while it has no name */
	uint64_t last_report;		 /* the last that may have needed it */
	struct label *labels;		 /* made when first asked for */
};

/* All zeroes, less the first member, is an empty one that watches nothing. */
struct services {
	const struct labels *fixed;
	struct table cgroups; /* by key */
	struct cgroup_watch *watch;
	/* Told of each new cgroup, and again if its container's name is found later. */
	void (*on_news)(void *context, struct known_cgroup *cgroup);
	void *context;

	struct known_cgroup unknown;
	uint64_t reports;
	bool has_retries;
};

/* Reads the cgroups that exist. */
void services__scan(struct services *services);
/* The same, and keeps up from then on. Reports its failure. */
int services__watch(struct services *services, struct loop *loop, bool has_target);
void services__done(struct services *services);

/* `service`, then the fixed ones. Good until the loop's next turn. */
struct labels services__labels(struct services *services, uint64_t key);
/* Whether the one is the other, or lies below it. */
bool known_cgroup__is_within(const struct known_cgroup *cgroup, const struct known_cgroup *top);
