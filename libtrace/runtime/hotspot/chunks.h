/* Finds how a JVM lays out the frames that its virtual threads have left in the heap. */
#pragma once

#include "libtrace/runtime/hotspot/layout.h"

/* The rest of the description is filled in. The chunks' stays empty if anything is missing. */
void hotspot_chunks__find(struct peek *peek, const uint64_t roots[ROOT_COUNT],
			  struct hotspot_process *jvm);
