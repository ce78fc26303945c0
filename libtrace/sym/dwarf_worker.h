/*
 * Runs libdw in a child process. DWARF is a large format from files that others control, and libdw
 * maps those files, follows paths in them and unpacks them whole. So the child has no privilege,
 * can open nothing, and has limits on its memory and time. Its death costs one file its lines.
 */
#pragma once

#include "libtrace/elf/elf_file.h"
#include "libtrace/sym/dwarf_lookup.h"

/* Fill in the files, which are borrowed, and zero the rest. */
struct dwarf_source {
	const struct elf_file *elf;
	const struct elf_file *supplement; /* or NULL */
	uint32_t generation, slot;	   /* which child has loaded it, and as what */
	bool failed;
};

struct dwarf_worker;

/* The child is started by the first question. */
struct dwarf_worker *dwarf_worker__new(void);
void dwarf_worker__free(struct dwarf_worker *worker);

/* Before the source's files are closed. */
void dwarf_worker__forget(struct dwarf_worker *worker, const struct dwarf_source *source);

/* No frames if nothing is known. The strings last until the next call. */
void dwarf_worker__find(struct dwarf_worker *worker, struct dwarf_source *source, uint64_t address,
			struct source_frames *out);
