/* A map that is read in two pieces must give the names that it gives when read at once. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "libtrace/sym/perf_map_index.h"

static void append(int fd, const uint8_t *data, size_t size)
{
	ssize_t written = write(fd, data, size);

	assert(written == (ssize_t)size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_FD int fd = memfd_create("map", MFD_CLOEXEC);
	OWNED(perf_map_index) *pieces = perf_map_index__new(guarded_file__adopt(dup(fd)));
	OWNED(perf_map_index) *whole = perf_map_index__new(guarded_file__adopt(dup(fd)));
	struct perf_map_match a, b;

	append(fd, data, size / 2);
	perf_map_index__update(pieces);
	append(fd, data + size / 2, size - size / 2);
	perf_map_index__update(pieces);
	perf_map_index__update(whole);

	for (uint64_t address = 0x10; address; address <<= 4) {
		bool found = perf_map_index__find(pieces, size, address, &a);

		assert(found == perf_map_index__find(whole, size, address, &b));
		assert(!found || (a.start <= address && a.name[0] && !strcmp(a.name, b.name)));
	}
	return 0;
}
