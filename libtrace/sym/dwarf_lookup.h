/* Inlined functions and source lines, through libdw. Only for dwarf_worker's process to call. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SOURCE_MAX_FRAMES 32

struct source_frame {
	const char *symbol; /* the linker's name if there is one; "" if unknown */
	const char *file;   /* "" if unknown */
	uint32_t line;
};

/* Leaf first. Each frame but the last is inlined into the next. */
struct source_frames {
	size_t count;
	struct source_frame frames[SOURCE_MAX_FRAMES];
};

struct dwarf_lookup;

/* Maps the files, so the caller may close them. supplement_fd may be -1. NULL without DWARF. */
struct dwarf_lookup *dwarf_lookup__new(int fd, int supplement_fd);
/* The strings last as long as the process. */
void dwarf_lookup__find(struct dwarf_lookup *lookup, uint64_t address, struct source_frames *out);
