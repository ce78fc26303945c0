#include "libtrace/runtime/peek.h"

#include <errno.h>
#include <sys/uio.h>

#include "libtrace/base/macros.h"

static size_t read_some(struct peek *peek, uint64_t address, void *out, size_t size)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	struct iovec local = { out, size }, far = { (void *)address, size };

	while (!peek->err) {
		ssize_t done = process_vm_readv((pid_t)peek->tid, &local, 1, &far, 1, 0);

		if (done >= 0 || (errno != ESRCH && errno != EPERM))
			return MAX(done, 0);
		/* The process may outlive the thread, or the thread its leader. */
		if (errno == ESRCH && peek->tid != peek->tgid)
			peek->tid = peek->tgid;
		else
			peek->err = -errno;
	}
	return 0;
}

bool peek__read(struct peek *peek, uint64_t address, void *out, size_t size)
{
	return read_some(peek, address, out, size) == size;
}

uint64_t peek__number(struct peek *peek, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return peek__read(peek, address, &number, size) ? number : 0;
}

void peek__string(struct peek *peek, uint64_t address, char *out, size_t size)
{
	out[read_some(peek, address, out, size - 1)] = '\0';
}
