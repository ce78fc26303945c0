/*
 * The kernel finds a USDT semaphore by its offset in the file, in the first writable mapping that
 * holds it. lld ends the relocated constants and begins the data in one page of the file, which is
 * therefore mapped twice. Until the loader has made the first copy read-only, a probe raises the
 * wrong word, and cannot be removed. So such a probe must not be in a process as it loads the file.
 */
#pragma once

#include "libtrace/probe/points/points.h"

#define SEMAPHORES_REMEDY "link the file with -z separate-loadable-segments"

enum semaphore_state {
	SEMAPHORES_READY,
	SEMAPHORES_UNMAPPED,
	SEMAPHORES_SHADOWED,
	SEMAPHORES_MISSED, /* ready, but the probes that are in place did not raise them */
};

/* Whether any point has such a semaphore. */
bool semaphores__have_shadows(const struct probe_points *points);
/* Of one file's points, in a process. */
enum semaphore_state semaphores__state(const struct probe_points *points,
				       const struct binary *binary, uint32_t tgid, bool is_probed);
/* For points that are each of one process. Reports one that cannot be probed. */
int semaphores__check(const struct probe_points *points);
