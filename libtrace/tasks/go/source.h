/* The functions, files and lines at a Go instruction, with the calls that were inlined there. */
#pragma once

#include "libtrace/tasks/go/layout.h"

/* The strings last only for the call. Without lines, or if they are unknown, `file` is NULL. */
typedef void go_source_visitor(void *context, const char *function, bool is_inlined,
			       const char *file, uint32_t line);

struct go_source {
	const struct elf_file *elf;
	const struct gopclntab *table;
	const struct go_layout *layout;
	bool wants_lines;
};

/* Innermost first. The function itself comes last, unless it has no name. */
void go_source__visit(const struct go_source *source, const struct go_function *function,
		      uint64_t address, go_source_visitor *visit, void *context);
