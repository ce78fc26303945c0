/* A coroutine's first function has nothing to return to, and that is all that marks it. */
#pragma once

#include "libtrace/runtime/runtimes.h"

/* Whether the function around a file offset is small, and has no instruction that returns. */
bool endless_function__holds(struct module *module, uint64_t offset);

/*
 * On arm64 one that is entered by `ret` has its own start for a return address, and so seems to be
 * called by whatever lies before it. Cuts such callers off a stack, which is left truncated.
 */
void endless_function__drop_callers(struct module *module, uint32_t module_number,
				    struct stack_words *stack);
