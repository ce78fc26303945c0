#include "libtrace/guard/gather.h"

#include <errno.h>
#include <sys/uio.h>

#include "libtrace/base/mem.h"
#include "libtrace/guard/guard.h"

#define UNREAD UINT32_MAX

void gather__begin(struct gather *gather, uint32_t tid)
{
	gather->tid = tid;
	gather->err = 0;
	gather->count = gather->size = 0;
}

bool gather__has_room(const struct gather *gather, size_t count, size_t size)
{
	return gather->count + count <= GATHER_MAX_RANGES &&
	       gather->size + count * GATHER_MAX_GAP + size <= GATHER_MAX_BYTES;
}

static uint64_t gap_after(const struct gather_range *range, uint64_t address)
{
	return address - (range->address + range->size);
}

/* The kernel's cost is in finding the pages, so near neighbours are read with what parts them. */
void gather__add(struct gather *gather, uint64_t address, size_t size)
{
	struct gather_range *range = &gather->ranges[gather->count];

	if (gather->count++ && gap_after(range - 1, address) <= GATHER_MAX_GAP)
		gather->size += gap_after(range - 1, address);
	*range = (struct gather_range){ address, (uint32_t)size, (uint32_t)gather->size };
	gather->size += size;
}

/* Returns the first range from there on that could not be read, or their count. */
static size_t read_from(struct gather *gather, char *bytes, size_t first)
{
	struct gather_range *ranges = gather->ranges;
	struct iovec local = { bytes + ranges[first].at, gather->size - ranges[first].at };
	struct iovec far[GATHER_MAX_RANGES];
	size_t count = 0;

	for (size_t i = first; i < gather->count; i++) {
		uint64_t gap =
			i > first ? gap_after(&ranges[i - 1], ranges[i].address) : UINT64_MAX;

		if (gap <= GATHER_MAX_GAP)
			far[count - 1].iov_len += gap + ranges[i].size;
		else // NOLINTNEXTLINE(performance-no-int-to-ptr)
			far[count++] = (struct iovec){ (void *)ranges[i].address, ranges[i].size };
	}

	ssize_t done = process_vm_readv((pid_t)gather->tid, &local, 1, far, count, 0);

	if (done < 0 && errno != EFAULT)
		gather->err = errno == ESRCH ? -ESRCH : -EPERM;

	size_t end = ranges[first].at + MAX(done, 0);

	while (first < gather->count && ranges[first].at + ranges[first].size <= end)
		first++;
	return first;
}

static void read_ranges(void *data)
{
	/* Each of the guard's threads has its own, so one that hangs can spoil no later read. */
	static __thread char *bytes;
	struct gather *gather = data;

	gather->bytes = bytes = bytes ?: mem__alloc(GATHER_MAX_BYTES, 1);
	for (size_t i = 0; i < gather->count && !gather->err; i++) {
		i = read_from(gather, bytes, i);
		if (i < gather->count)
			gather->ranges[i].at = UNREAD;
	}
}

int gather__read(struct gather *gather)
{
	size_t size = offsetof(struct gather, ranges) + gather->count * sizeof(*gather->ranges);

	return gather->count ? guard__call(gather->tid, read_ranges, gather, size) ?: gather->err
			     : 0;
}

const void *gather__bytes(const struct gather *gather, size_t index)
{
	uint32_t at = gather->ranges[index].at;

	return at == UNREAD ? NULL : gather->bytes + at;
}
