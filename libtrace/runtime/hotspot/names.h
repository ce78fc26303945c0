/* Reads the names of Java methods, and of those that a compiler has inlined into them. */
#pragma once

#include "libtrace/runtime/runtime.h"

void hotspot__name_frame(struct peek *peek, const struct runtime_process *process,
			 const struct jit_frame *frame, struct jit_names *names);
