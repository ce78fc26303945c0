/* The processes behind a resource. Their names are kept in the checklist. */
#pragma once

#include "libtrace/sys/process_usage.h"
#include "libtrace/use/checklist.h"
#include "libtrace/use/evidence.h"

/* `among` is a set of tgids, or NULL for every process. */
struct top_users top__processes(const struct evidence *evidence, struct checklist *list,
				const struct table *among, enum usage_kind kind);
struct top_users top__retransmitters(const struct evidence *evidence, struct checklist *list);
