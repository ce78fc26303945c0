/* V8's optimized code, as user space finds it. `memory` is a struct job_memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/runtime/v8_layout.h"

#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_ITEMS 16
#define V8_MAX_INLINED_DEPTH 16

struct v8_code {
	uint64_t object;
	uint64_t start;	 /* of the instructions */
	uint64_t owner;	 /* the SharedFunctionInfo that it was compiled for */
	uint64_t data;	 /* what deoptimization needs: an array */
	uint64_t places; /* in the source, by instruction: an array of bytes */
};

/* False if the address is in no code, or in code that is not optimized. */
bool v8_code__find(const struct v8_process *process, uint64_t address, struct v8_code *ret_code,
		   void *memory);

uint32_t v8_array__length(void *memory, uint64_t array);
/* Gives an object that cannot be read if there is no such item. */
uint64_t v8_array__item(void *memory, uint64_t array, uint64_t index);
