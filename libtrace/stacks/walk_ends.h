/* Counts of why walks ended, which tell what a truncated stack lacked. */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#include "bpf/abi/unwind/walk_end.h"

struct walk_ends {
	uint64_t counts[WALK_ENDS];
};

/* One line under -v, with those that BPF has counted in its map. */
void walk_ends__log(const struct walk_ends *in_user_space, const struct bpf_map *in_bpf);
