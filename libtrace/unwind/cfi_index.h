/* Finds the FDEs of a range of code in a file's .eh_frame or .debug_frame. */
#pragma once

#include "libtrace/elf/elf_file.h"
#include "libtrace/unwind/cfi_entry.h"

struct cfi_index;

/*
 * NULL if the file has no such data. The linker's table in .eh_frame_hdr is searched in the file.
 * Without one, the section is read through once, and 16 bytes are kept for each FDE.
 */
struct cfi_index *cfi_index__new(const struct elf_file *file, enum cfi_format format);
void cfi_index__free(struct cfi_index *index);

void cfi_index__paint(const struct cfi_index *index, struct canvas *canvas);
/* The FDE that covers an address, less its instructions. */
bool cfi_index__find(const struct cfi_index *index, uint64_t address, struct cfi_fde *ret_fde);
/* The longest stretch within the limits that follows an FDE and has none. It may be empty. */
struct code_range cfi_index__widest_gap(const struct cfi_index *index, struct code_range limits);
