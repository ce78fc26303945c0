/*
 * Each write to a perf map gives its process's stacks new ids. This forgets the old ones, which
 * would otherwise pile up for as long as a JIT keeps compiling.
 */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"
#include "libtrace/sym/perf_map.h"

struct listed_id {
	uint64_t id, listing;
	bool is_outdated;
};

struct listed_ids {
	VEC(struct listed_id) all;
};

void listed_ids__note(struct listed_ids *ids, uint64_t id, uint64_t listing);
/*
 * Comes after the kernel's counts have been taken and the maps refreshed. Removes from the table
 * the ids that were outdated at the last call already, since BPF may hold one for a while.
 */
void listed_ids__prune(struct listed_ids *ids, const struct perf_maps *maps, struct table *by_id);
