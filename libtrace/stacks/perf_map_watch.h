/* Tells BPF which file is each process's perf map, as bpf/abi/sym/perf_map.h needs. */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/sym/perf_map.h"

/* Comes once the object is loaded. */
int perf_map_watch__start(struct session *session, const struct bpf_object *object,
			  struct perf_maps *maps);
