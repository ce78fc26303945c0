#include "libtrace/stacks/listed_ids.h"

void listed_ids__note(struct listed_ids *ids, uint64_t id, uint64_t listing)
{
	if (listing > LISTING_SIZE_MASK)
		VEC_PUSH(&ids->all, (struct listed_id){ .id = id, .listing = listing });
}

void listed_ids__prune(struct listed_ids *ids, const struct perf_maps *maps, struct table *by_id)
{
	size_t kept = 0;

	VEC_FOR_EACH(&ids->all, each) {
		if (each->is_outdated) {
			table__remove(by_id, &each->id);
			continue;
		}
		each->is_outdated = perf_maps__has_outgrown(maps, each->listing);
		ids->all.items[kept++] = *each;
	}
	ids->all.count = kept;
}
