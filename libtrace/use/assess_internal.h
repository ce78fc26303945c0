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
