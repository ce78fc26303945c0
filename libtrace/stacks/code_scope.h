/* How much code BPF's maps have room for. The kernel takes all of their memory at the start. */
#pragma once

#include "libtrace/stacks/options.h"
#include "libtrace/target/targets.h"

/* As a multiple of what one small program needs. */
size_t code_scope__choose(const struct target_options *targets,
			  const struct stack_options *options);
