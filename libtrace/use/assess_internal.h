/* What the files that assess each kind of resource share. */
#pragma once

#include "libtrace/use/checklist.h"
#include "libtrace/use/evidence.h"

/* Even an idle host queues for moments, so queueing is flagged only from these. */
#define QUEUED_ON_AVERAGE 0.5
#define STALLED_SHARE 0.1
#define ANY 1

#define BUSY_SHARE 0.5 /* from which a resource's users are named */

/* These need `evidence` in scope. */
#define LEVEL(source, name, index) evidence__level(evidence, source, name, index)
#define GROWTH(source, name, index) evidence__growth(evidence, source, name, index)
#define RATE(source, name, index) (GROWTH(source, name, index) / evidence__seconds(evidence))

void assess__pressure(const struct evidence *evidence, struct resource *resource,
		      enum source source, double flag_from);

void assess__storage(const struct evidence *evidence, struct checklist *list);
void assess__network(const struct evidence *evidence, struct checklist *list);
void assess__cgroup(const struct evidence *evidence, struct checklist *list);
void assess__disk_limits(const struct evidence *evidence, struct checklist *list);
/* Whether it holds any of the cgroup's processes. */
bool assess__applies(const struct evidence *evidence, const struct disk_limit *limit);
/* Last, since it also names the services behind the other resources. */
void assess__services(const struct evidence *evidence, struct checklist *list);

/* The tool with the cgroup as its target, and then `end`. */
const char *assess__command_for_cgroup(const struct evidence *evidence, struct checklist *list,
				       const char *tool, const char *end);
