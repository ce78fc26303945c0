/* Names for JIT code, from the /tmp/perf-PID.map that a runtime writes in its own namespaces. */
#pragma once

#include <stdint.h>

#include "libtrace/base/owned.h"
#include "libtrace/model/frame.h"

struct jit_process {
	uint32_t tgid, tid;  /* in our PID namespace; the thread may be 0 */
	uint64_t generation; /* anything that differs when the PID is reused */
};

struct perf_maps;

struct perf_maps *perf_maps__new(void);
void perf_maps__free(struct perf_maps *maps);
DEFINE_OWNED(perf_maps, perf_maps__free)

/*
 * Names an address in anonymous code, by the map as it is now; else gives an unnamed "[unknown]"
 * frame and returns false. The first call for a process takes hold of its /tmp and its map, so
 * later calls work after it has gone, and see a map that it wrote at exit.
 * Strings live until perf_maps__free().
 */
bool perf_maps__resolve(struct perf_maps *maps, const struct jit_process *process, uint64_t address,
			struct frame *out);

/* What would name the frames of an "[unknown]" frame's module; NULL if it is not one of ours. */
const char *perf_maps__advice(const struct perf_maps *maps, const struct frame_module *module);
