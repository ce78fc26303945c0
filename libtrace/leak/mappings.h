/* The anonymous mappings that were made during the trace, less whatever has been unmapped. */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/leak/block_list.h"

struct mappings {
	/* From an address space to a struct block_list, highest first, as mmap hands them out. */
	struct table by_owner;
	size_t count;
	uint64_t untracked; /* for want of room */
};

void mappings__init(struct mappings *mappings);
void mappings__done(struct mappings *mappings);

/* Takes a BLOCK_MAPPED or BLOCK_REMAPPED. */
void mappings__apply(struct mappings *mappings, const struct block_event *event);
void mappings__append_to(const struct mappings *mappings, struct block_list *list);
void mappings__forget_owner(struct mappings *mappings, uint64_t address_space);
