/* What the filter needs of a skeleton. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/target/filter.h"

struct filter_bpf {
	struct filter_config *config;
	struct bpf_map *ids, *cgroups;
	struct bpf_program *on_exec, *on_fork, *on_free;
};
#define FILTER_BPF(skel)                                                                           \
	((struct filter_bpf){ &(skel)->rodata->filter_config, (skel)->maps.filter_ids,             \
			      (skel)->maps.filter_cgroups, (skel)->progs.filter_on_exec,           \
			      (skel)->progs.filter_on_fork, (skel)->progs.filter_on_free })
