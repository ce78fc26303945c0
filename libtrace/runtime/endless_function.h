/* A coroutine's first function has nothing to return to, and that is all that marks it. */
#pragma once

#include "libtrace/sym/module.h"

/* Whether the function around a file offset is small, and has no instruction that returns. */
bool endless_function__holds(struct module *module, uint64_t offset);
