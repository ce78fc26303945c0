#pragma once

#include <stdint.h>

#include "bpf/abi/leak/blocks.h"
#include "libtrace/base/vec.h"

struct held_block {
	struct block_key key;
	struct block block;
};

/* A VEC. */
struct block_list {
	struct held_block *items;
	size_t count, capacity;
};

static inline uint64_t held_block__end(const struct held_block *held)
{
	return held->key.address + held->block.size;
}
