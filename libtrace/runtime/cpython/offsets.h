/* From 3.13 on, _PyRuntime starts with the offsets of CPython's fields, as an array of words. */
#pragma once

#include <stdint.h>

#include "bpf/abi/runtime/runtime.h"

#define CPYTHON_OFFSETS_MINOR 13
#define CPYTHON_NEWEST_MINOR 14
#define CPYTHON_OFFSETS_WORDS 96

/* `minor` is within those two. Returns NULL, or what is wrong with the build. */
const char *cpython_offsets__parse(const uint64_t words[CPYTHON_OFFSETS_WORDS], uint32_t minor,
				   struct cpython_layout *layout);
