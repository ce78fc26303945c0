/* A BPF ring buffer that the session's loop drains. Each function reports its failure. */
#pragma once

#include "libtrace/session/session.h"

struct ring;

/* A negative result, which the handler has reported, ends the run. */
typedef int ring_handler(void *context, const void *record, size_t size);

/*
 * Call before session__start(), and before session__own() of the part that reads it. The session
 * owns the result, which is never NULL. Records submitted with no wake-up are read within 100 ms.
 * The loop leaves off when the run ends, so drain the ring for the last report.
 */
struct ring *ring__open(struct session *session, struct bpf_map *map, ring_handler *handler,
			void *context);

/* Handles what is in the ring now, and returns even if the programs keep it full. */
int ring__drain(struct ring *ring);
