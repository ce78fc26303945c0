/*
 * An ELF file that someone else controls. Its headers are copied once; everything else is read on
 * request with pread(), never mapped, because the file may be truncated at any time. No offset or
 * size in a header is to be trusted: reads are what check them. Little-endian files only.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libtrace/base/owned.h"
#include "libtrace/guard/guarded_file.h"

struct elf_segment {
	uint32_t type, flags; /* PT_*, PF_* */
	uint64_t offset, address;
	uint64_t file_size, memory_size;
	uint64_t alignment;
};

struct elf_section {
	const char *name; /* never NULL */
	uint32_t type;	  /* SHT_* */
	uint32_t link;
	uint64_t flags; /* SHF_* */
	uint64_t offset, address, size;
	uint64_t entry_size, alignment;
};

struct elf_file;

/* Takes the file, even on failure. All return NULL with errno, ENOEXEC if it is no ELF. */
struct elf_file *elf_file__new(struct guarded_file *file);
/* Copies the image. */
struct elf_file *elf_file__from_memory(const void *image, size_t size);
void elf_file__free(struct elf_file *elf);
DEFINE_OWNED(elf_file, elf_file__free)

uint16_t elf_file__machine(const struct elf_file *elf); /* EM_* */
bool elf_file__is_64_bit(const struct elf_file *elf);
uint64_t elf_file__entry(const struct elf_file *elf); /* an address */
uint64_t elf_file__size(const struct elf_file *elf);
/* In hex, or NULL. */
const char *elf_file__build_id(const struct elf_file *elf);
/*
 * Whether the file has been rewritten since it was opened, which voids what was read from it.
 * A new modification time alone is forgiven if the size and the build-id are the same.
 */
bool elf_file__changed(const struct elf_file *elf);

/* All of the range or nothing: 0, -ERANGE if it is not within the file, or another errno. */
int elf_file__read(const struct elf_file *elf, uint64_t offset, void *buffer, size_t size);
/*
 * The range in new memory, followed by a NUL, for the caller to free. NULL with errno as above,
 * or with EFBIG if size exceeds max_size.
 */
void *elf_file__load(const struct elf_file *elf, uint64_t offset, uint64_t size, size_t max_size);
/* The same for a section, which may be NULL. Those with no bytes or compressed ones give ENODATA.
 */
void *elf_file__load_section(const struct elf_file *elf, const struct elf_section *section,
			     size_t max_size);
/* The string that ends within max_size bytes of the offset. NULL if it is empty or absurdly long.
 */
char *elf_file__load_string(const struct elf_file *elf, uint64_t offset, uint64_t max_size);

/* By index: NULL past the last. By name or type: the first such, or NULL. */
const struct elf_segment *elf_file__segment(const struct elf_file *elf, size_t index);
const struct elf_segment *elf_file__segment_of_type(const struct elf_file *elf, uint32_t type);
const struct elf_section *elf_file__section(const struct elf_file *elf, size_t index);
const struct elf_section *elf_file__section_named(const struct elf_file *elf, const char *name);
/* False for NULL. */
bool elf_file__has_dwarf(const struct elf_file *elf);
const struct elf_section *elf_file__section_of_type(const struct elf_file *elf, uint32_t type);

/* The PT_LOAD whose bytes in the file hold an offset or a link-time address, or NULL. */
const struct elf_segment *elf_file__segment_at_offset(const struct elf_file *elf, uint64_t offset);
const struct elf_segment *elf_file__segment_at_address(const struct elf_file *elf,
						       uint64_t address);
/* Through that segment. False if there is none. */
bool elf_file__offset_to_address(const struct elf_file *elf, uint64_t offset,
				 uint64_t *ret_address);
bool elf_file__address_to_offset(const struct elf_file *elf, uint64_t address,
				 uint64_t *ret_offset);
/* False outside code too, where a breakpoint would corrupt the program's data. */
bool elf_file__code_offset(const struct elf_file *elf, uint64_t address, uint64_t *ret_offset);
/* The bytes that the file gives to a link-time address. */
bool elf_file__read_at(const struct elf_file *elf, uint64_t address, void *buffer, size_t size);

/* Opens the same file anew, or returns NULL. */
typedef struct guarded_file *elf_reopener(void *context);

/* Closes the file. The next use of its bytes calls reopen(), and keeps its result. */
void elf_file__park(struct elf_file *elf, elf_reopener *reopen, void *context);
/* Borrowed. NULL for an image in memory, or if it cannot be opened again. */
struct guarded_file *elf_file__source(const struct elf_file *elf);
/* The caller closes it. Negative if there is none, as for NULL. */
int elf_file__mappable_fd(const struct elf_file *elf);
