/* What user space reads of a JavaScript frame, some time after its stack was taken. */
#pragma once

#include "libtrace/runtime/runtime.h"

/* A struct runtime's copy_name(). */
enum naming_step v8__copy_name(struct peek *peek, const struct runtime_process *process,
			       const struct stepped_frame *frame, struct runtime_name *name);

/* Its name_frame(): every function at a place in optimized code, or none if there is only one. */
void v8__name_inlined(struct peek *peek, const struct runtime_process *process,
		      const struct jit_frame *frame, struct jit_names *names);
