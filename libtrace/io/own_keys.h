/* The keys of the tools' JSON, and their Prometheus and pprof labels. No label may repeat one. */
#pragma once

#include <stdbool.h>

/* Those of a histogram's snapshot, apart from the labels of its group. */
bool own_keys__in_snapshots(const char *name);
bool own_keys__anywhere(const char *name);
