#include "libtrace/leak/pagemap.h"

#include <fcntl.h>

#include "libtrace/base/owned.h"
#include "libtrace/guard/guard.h"

#define IS_PRESENT (1ULL << 63)
#define IS_SWAPPED (1ULL << 62)
#define IS_FILE_OR_SHARED (1ULL << 61)

static void fill_window(void *data)
{
	struct pagemap *pagemap = data;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/pagemap", pagemap->tid);

	OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1
			      : pread(fd, pagemap->entries, sizeof(pagemap->entries),
				      (off_t)(pagemap->first_page * sizeof(uint64_t)));

	/* A process on its way out reads as empty. */
	pagemap->err = size < 0 ? -errno : size ? 0 : -ESRCH;
	pagemap->count = size > 0 ? size / sizeof(uint64_t) : 0;
}

int64_t pagemap__held_bytes(struct pagemap *pagemap, uint64_t address, uint64_t size)
{
	int64_t page_size = getpagesize(), held = 0;

	for (uint64_t page = address / page_size; page < (address + size) / page_size; page++) {
		if (!pagemap->err && page - pagemap->first_page >= pagemap->count) {
			pagemap->first_page = page;

			int err = guard__call(pagemap->tid, fill_window, pagemap, sizeof(*pagemap));

			pagemap->err = err ?: pagemap->err;
		}
		if (pagemap->err)
			return pagemap->err;

		uint64_t entry = pagemap->entries[page - pagemap->first_page];

		if (entry & (IS_PRESENT | IS_SWAPPED) && !(entry & IS_FILE_OR_SHARED))
			held += page_size;
	}
	return held;
}
