/* The unwind rules of the chunks of code in use: built on demand, and kept here and in BPF. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/stacks/stacks.h"
#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"
#include "libtrace/stacks/module_numbers.h"
#include "libtrace/unwind/unwind_table.h"

struct rule_maps_bpf {
	struct bpf_map *chunks, *rows, *rules;
	volatile __u32 *generation;
};

struct rule_maps {
	struct rule_maps_bpf bpf;
	size_t max_chunks, max_rows;
	struct table chunks; /* struct chunk_key to struct chunk_rows */
	struct table rules;  /* struct unwind_rule to its index */
	size_t published_rules, kept_rules;
	VEC(uint32_t) rows;
	uint64_t next_chunk_ns;
};

/* Sizes the maps for that many small programs, so it comes before loading. */
void rule_maps__init(struct rule_maps *maps, struct rule_maps_bpf bpf, size_t factor);
void rule_maps__done(struct rule_maps *maps);

/* For a frame in a module. The table is that module's, or NULL if it cannot be read. */
struct unwind_rule rule_maps__find(struct rule_maps *maps, uint64_t word,
				   struct unwind_table *table);
/* Drops the chunks of modules that have lost their numbers. */
void rule_maps__forget_orphans(struct rule_maps *maps, const struct module_numbers *numbers);
