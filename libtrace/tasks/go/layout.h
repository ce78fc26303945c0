/* Where one Go program keeps its goroutines, found from its file with no symbol and no table. */
#pragma once

#include "libtrace/elf/gopclntab.h"

#define GO_OLDEST_MINOR 19
#define GO_NEWEST_MINOR 26
#define GO_RELEASE_BYTES 48
#define GO_REASON_BYTES 64

/* Addresses are link-time ones. */
struct go_layout {
	uint16_t machine; /* EM_* */
	uint32_t minor;
	uint64_t goroutines;	/* runtime.allgs, a slice */
	uint64_t reasons;	/* runtime.waitReasonStrings */
	uint64_t function_data; /* what the offsets of a function's data count from */

	/* Offsets in a runtime.g. The fields all lie within its first `size` bytes. */
	struct go_offsets {
		uint32_t size;
		uint32_t stack, sp, pc, lr, self, syscall_sp, syscall_pc;
		uint32_t status, id, reason, switches;
	} g;
};

/* False unless Go built the file. The release is as Go names it, such as "go1.21.3", or "". */
bool go_layout__read_release(const struct elf_file *elf, char ret_release[static GO_RELEASE_BYTES]);
/* Returns NULL, or why the file cannot be read. The table may be NULL. */
const char *go_layout__find(const struct elf_file *elf, const struct gopclntab *table,
			    const char *release, struct go_layout *layout);
/* Such as "chan receive". False if the file has no text for that number. */
bool go_layout__read_reason(const struct go_layout *layout, const struct elf_file *elf,
			    uint8_t number, char ret_text[static GO_REASON_BYTES]);
