/* Serves many small reads near one another with few system calls. */
#pragma once

#include "libtrace/elf/elf_file.h"
#include "libtrace/unwind/cursor.h"

/* A part of the file, and the link-time address of its first byte. */
struct file_extent {
	uint64_t offset, size, address;
};

/* Set `file` and `extent`, and zero the rest. */
struct file_window {
	const struct elf_file *file;
	struct file_extent extent;
	uint8_t *bytes;
	uint64_t start; /* within the extent */
	size_t size;
};

#define OWNED_WINDOW __attribute__((cleanup(file_window__done))) struct file_window

/*
 * Up to `size` bytes at an address: fewer at the extent's end, and a failed cursor outside it or
 * on an error. They last until the next call. The caller bounds the size.
 */
struct cursor file_window__read(struct file_window *window, uint64_t address, size_t size);
void file_window__done(struct file_window *window);

/* The loaded segment around an address. Its size is 0 if there is none. */
struct file_extent file_extent__of_segment(const struct elf_file *file, uint64_t address);
