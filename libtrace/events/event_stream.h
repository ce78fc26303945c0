/* TO GO. What the tools that print a line for each event share. */
#pragma once

#include "libtrace/session/session.h"

/* Flushes the session's output often enough to be read live, which costs less than once a line. */
int event_stream__keep_flushing(struct session *session);

/* Nanoseconds since the Unix epoch, from what bpf_ktime_get_ns() gave. */
uint64_t event_stream__wall_ns(uint64_t kernel_ns);
