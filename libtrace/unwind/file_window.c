#include "libtrace/unwind/file_window.h"

#include "libtrace/base/mem.h"

#define READ_AHEAD 2048

struct cursor file_window__read(struct file_window *window, uint64_t address, size_t size)
{
	const struct file_extent *extent = &window->extent;
	uint64_t start = address - extent->address;

	if (start >= extent->size || !size)
		return (struct cursor){ .failed = true };
	size = MIN(size, extent->size - start);

	if (start < window->start || start + size > window->start + window->size) {
		window->start = start;
		window->size = MIN(MAX(size, READ_AHEAD), extent->size - start);
		window->bytes = mem__resize(window->bytes, window->size, 1);
		if (elf_file__read(window->file, extent->offset + start, window->bytes,
				   window->size)) {
			window->size = 0;
			return (struct cursor){ .failed = true };
		}
	}
	return (struct cursor){ .bytes = window->bytes + (start - window->start),
				.size = size,
				.address = address };
}

void file_window__done(struct file_window *window)
{
	free(window->bytes);
	window->bytes = NULL;
	window->size = 0;
}

struct file_extent file_extent__of_segment(const struct elf_file *file, uint64_t address)
{
	const struct elf_segment *segment = elf_file__segment_at_address(file, address);
	uint64_t file_size = elf_file__size(file);

	if (!segment || segment->offset > file_size)
		return (struct file_extent){ 0 };
	return (struct file_extent){ .offset = segment->offset,
				     .size = MIN(segment->file_size, file_size - segment->offset),
				     .address = segment->address };
}
