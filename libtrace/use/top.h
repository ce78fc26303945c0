/* The processes behind a resource. Their names are kept in the checklist. */
#pragma once

#include "libtrace/sys/process_usage.h"
#include "libtrace/use/checklist.h"
#include "libtrace/use/evidence.h"

struct users {
	struct user *items;
	size_t count, capacity;
};

/* Every process's use in the window: a rate, but for memory. The names are the evidence's. */
struct users users__of(const struct evidence *evidence, enum usage_kind kind);

/* Keeps it if it is among the largest, and above 0. */
void top__offer(struct top_users *top, struct user user);

/* `among` is a set of tgids, or NULL for every process. */
struct top_users top__processes(const struct evidence *evidence, struct checklist *list,
				const struct table *among, enum usage_kind kind);
struct top_users top__growers(const struct evidence *evidence, struct checklist *list,
			      const struct table *among);
struct top_users top__retransmitters(const struct evidence *evidence, struct checklist *list);
