/* Using maps that programs use meanwhile. */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#include "libtrace/base/table.h"

/* One entry of a per-CPU array of 64-bit counters, summed over the CPUs. */
uint64_t maps__sum_counter(const struct bpf_map *map, uint32_t index);

/* NULL deletes the key. */
void maps__set(const struct bpf_map *map, const void *key, const void *value);
/* Empties a full cache, and the table that has its keys. What is in use comes back with a miss. */
void maps__start_afresh(const struct bpf_map *map, struct table *table);

/* Returns once every program run that was under way at the call has ended. */
void maps__wait_for_programs(void);
