/* A minimal ELF file around a Go function table, for the layouts that the installed Go lacks. */
#pragma once

#include "libtrace/elf/elf_file.h"

#define GO_IMAGE_TEXT 0x400100

/* Its code is at GO_IMAGE_TEXT, which .go.module also says, as in Go 1.26. */
struct elf_file *go_image__new(const void *table, size_t size);
