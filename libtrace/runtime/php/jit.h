/* What the step over the JIT's code must know of a file, and of a process. */
#pragma once

#include "libtrace/runtime/exports.h"
#include "libtrace/runtime/runtime.h"

/* For a build whose loop is known. The exports are the PHP_LOOP_CALLERS functions that call it. */
void php_jit__open_file(struct module *module, const struct export *callers, uint64_t globals,
			struct runtime_build *build);
int php_jit__open_process(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			  struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES]);
