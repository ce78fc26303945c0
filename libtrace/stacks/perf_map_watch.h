/* Tells BPF which file is each process's perf map, as bpf/abi/sym/perf_map.h needs. */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/sym/perf_map.h"

struct perf_maps_bpf {
	struct bpf_map *by_tgid;
	struct bpf_program *enter;
};
#define PERF_MAPS_BPF(skel)                                                                        \
	((struct perf_maps_bpf){ (skel)->maps.perf_maps, (skel)->progs.perf_map_enter })

/* Comes once the object is loaded. `bpf` must outlive the maps. */
void perf_map_watch__start(struct session *session, const struct perf_maps_bpf *bpf,
			   struct perf_maps *maps);
