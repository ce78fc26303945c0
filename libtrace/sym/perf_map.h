/* Names for JIT code, from the /tmp/perf-PID.map that a runtime writes in its own namespaces. */
#pragma once

#include <stdint.h>

#include "bpf/abi/sym/perf_map.h"
#include "libtrace/base/owned.h"
#include "libtrace/profile/frame.h"

struct perf_maps;

struct perf_maps *perf_maps__new(void);
void perf_maps__free(struct perf_maps *maps);
DEFINE_OWNED(perf_maps, perf_maps__free)

/* Told of each map that is opened, and with a negative fd before it is closed or its PID reused. */
typedef void perf_map_publisher(const void *context, uint32_t tgid, int fd, uint64_t listing);
void perf_maps__publish_to(struct perf_maps *maps, perf_map_publisher *publish,
			   const void *context);

/*
 * Takes hold of a process's /tmp and its map, so that both outlive it, and reads what is new there.
 * Returns a non-zero number for the process, which differs when its PID is reused. tid may be 0.
 */
uint64_t perf_maps__follow(struct perf_maps *maps, uint32_t tgid, uint32_t tid);
void perf_maps__follow_if_present(struct perf_maps *maps, uint32_t tgid);
/* Looks at a few live processes in turn, for a map that has appeared or been replaced. */
void perf_maps__poll(struct perf_maps *maps);
/* Reads what is new in every map, such as one that was written at exit. */
void perf_maps__refresh(struct perf_maps *maps);
/*
 * Lets go of each process that has been reaped and is not needed, by its number. Its stacks that
 * have not been through perf_maps__follow() yet can no longer be named, so drain those first.
 */
void perf_maps__forget_unneeded(struct perf_maps *maps,
				bool (*is_needed)(void *context, uint64_t process), void *context);
/* Frees every name that perf_maps__resolve() has given: copy those that are still in use first. */
void perf_maps__forget_names(struct perf_maps *maps);

/* Whether lines of that listing wait for the next refresh, because the map is slow to read. */
bool perf_maps__is_behind(const struct perf_maps *maps, uint64_t process, uint64_t listing);
/*
 * Names an address in anonymous code as of a listing; else gives an unnamed "[unknown]" frame and
 * returns false. Names live until they are forgotten.
 */
bool perf_maps__resolve(struct perf_maps *maps, uint64_t process, uint64_t listing,
			uint64_t address, struct frame *out);

/* What would name the frames of an "[unknown]" frame's module; NULL if it is not one of ours. */
const char *perf_maps__advice(const struct perf_maps *maps, const struct frame_module *module);
