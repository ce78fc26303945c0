/* The sections in which a file names the files that hold its debug information. */
#pragma once

#include <limits.h>

#include "libtrace/elf/elf_file.h"

struct debug_link {
	char name[NAME_MAX + 1]; /* with no slash */
	uint32_t checksum;	 /* the CRC-32 of the whole debug file */
};

bool debug_links__read(const struct elf_file *elf, struct debug_link *ret_link);

/* The path of the dwz supplement, or NULL. The caller frees it and the build-id. */
char *debug_links__supplement(const struct elf_file *elf, char **ret_build_id);
