/* The `v8dbg_` variables, in which a build of V8 describes its objects for debuggers. */
#pragma once

#include "bpf/abi/runtime/v8_layout.h"
#include "libtrace/elf/elf_file.h"

struct v8_metadata {
	uint32_t major, minor; /* 0 if the file does not tell */
	uint32_t pointer_size_log2;
	struct v8_layout layout;
	struct v8_code_layout code;
};

/* Returns NULL, or the name of a variable that is needed, and is missing or absurd. */
const char *v8_metadata__read(const struct elf_file *elf, struct v8_metadata *metadata);
