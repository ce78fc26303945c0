/* Names for JIT code, from the /tmp/perf-PID.map that a runtime writes in its own namespaces. */
#pragma once

#include <stdint.h>

#include "libtrace/base/owned.h"
#include "libtrace/model/frame.h"

struct perf_maps;

struct perf_maps *perf_maps__new(void);
void perf_maps__free(struct perf_maps *maps);
DEFINE_OWNED(perf_maps, perf_maps__free)

/*
 * Takes hold of a process's /tmp and its map, so that both outlive it, and reads what is new there.
 * Returns a non-zero number for the process, which differs when its PID is reused. tid may be 0.
 */
uint64_t perf_maps__follow(struct perf_maps *maps, uint32_t tgid, uint32_t tid);
/* Reads what is new in every map, such as one that was written at exit. */
void perf_maps__refresh(struct perf_maps *maps);

/*
 * Names an address in anonymous code; else gives an unnamed "[unknown]" frame and returns false.
 * Strings live until perf_maps__free().
 */
bool perf_maps__resolve(struct perf_maps *maps, uint64_t process, uint64_t address,
			struct frame *out);

/* What would name the frames of an "[unknown]" frame's module; NULL if it is not one of ours. */
const char *perf_maps__advice(const struct perf_maps *maps, const struct frame_module *module);
