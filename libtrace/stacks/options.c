#include "libtrace/stacks/options.h"

#include <unistd.h>

#include "libtrace/base/hash.h"

const char *const unwind_method_names[] = { "auto", "fp", NULL };

struct stack_config stack_options__config(const struct stack_options *options)
{
	return (struct stack_config){
		.seed = hash__bytes("", 0),
		.max_depth = MIN(options->max_depth ?: MAX_USER_FRAMES, MAX_USER_FRAMES),
		.page_shift = __builtin_ctzl(sysconf(_SC_PAGESIZE)),
		.kernel = options->halves != STACKS_USER,
		.user = options->halves != STACKS_KERNEL,
		.frame_pointers_only = options->unwind == UNWIND_FRAME_POINTERS,
		.addresses = options->style.addresses,
	};
}

const char *stack_options__describe(const struct stack_options *options)
{
	static const char *const names[] = {
		[STACKS_BOTH] = "user + kernel",
		[STACKS_USER] = "user",
		[STACKS_KERNEL] = "kernel",
	};

	return names[options->halves];
}
