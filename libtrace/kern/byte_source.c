#include "libtrace/kern/byte_source.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

/* sysfs gives no more than a page for each read. */
#define BLOCK_BYTES 4096
#define SMALL_WINDOWS 32

struct window {
	char *bytes;
	size_t start, end;
};

struct byte_source {
	const char *memory;
	size_t size;
	int fd;
	struct window small[SMALL_WINDOWS], large;
};

struct byte_source *byte_source__of_memory(const void *data, size_t size)
{
	return mem__copy(&(struct byte_source){ .memory = data, .size = size, .fd = -1 },
			 sizeof(struct byte_source));
}

struct byte_source *byte_source__of_file(int fd)
{
	struct stat file;

	if (fstat(fd, &file)) {
		owned__close(&fd);
		return NULL;
	}
	return mem__copy(&(struct byte_source){ .size = file.st_size, .fd = fd },
			 sizeof(struct byte_source));
}

void byte_source__free(struct byte_source *source)
{
	if (!source)
		return;
	if (source->memory && source->fd >= 0)
		munmap((void *)source->memory, source->size);
	owned__close(&source->fd);
	for (size_t i = 0; i < SMALL_WINDOWS; i++)
		free(source->small[i].bytes);
	free(source->large.bytes);
	free(source);
}

void byte_source__try_mapping(struct byte_source *source)
{
	void *data = mmap(NULL, source->size, PROT_READ, MAP_PRIVATE, source->fd, 0);

	if (data != MAP_FAILED)
		source->memory = data;
}

size_t byte_source__size(const struct byte_source *source)
{
	return source->size;
}

bool byte_source__is_in_memory(const struct byte_source *source)
{
	return source->memory;
}

static bool fill(const struct byte_source *source, struct window *window, size_t from, size_t to)
{
	size_t start = from - from % BLOCK_BYTES;
	size_t end = MIN(to + -to % BLOCK_BYTES, source->size);

	window->bytes = mem__resize(window->bytes, end - start, 1);
	for (window->start = window->end = start; window->end < end;) {
		ssize_t got = pread(source->fd, window->bytes + (window->end - start),
				    end - window->end, (off_t)window->end);

		if (got <= 0)
			return false;
		window->end += got;
	}
	return true;
}

const void *byte_source__at(struct byte_source *source, size_t offset, size_t size)
{
	if (offset > source->size || size > source->size - offset)
		return NULL;
	if (source->memory)
		return source->memory + offset;
	if (!size)
		return "";

	struct window *window = size > BLOCK_BYTES
					? &source->large
					: &source->small[offset / BLOCK_BYTES % SMALL_WINDOWS];
	bool is_held = offset >= window->start && offset + size <= window->end;

	return is_held || fill(source, window, offset, offset + size)
		       ? window->bytes + (offset - window->start)
		       : NULL;
}
