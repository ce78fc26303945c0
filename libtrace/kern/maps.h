/* Reading maps that programs write meanwhile. */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

/* One entry of a per-CPU array of 64-bit counters, summed over the CPUs. */
uint64_t maps__sum_counter(const struct bpf_map *map, uint32_t index);

/* Returns once every program run that was under way at the call has ended. */
void maps__wait_for_programs(void);
