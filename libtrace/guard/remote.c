#include "libtrace/guard/remote.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "libtrace/base/macros.h"
#include "libtrace/guard/guard.h"

#define ALIGNMENT 4096

static void note_failure(struct remote *remote, int err)
{
	if (err == -EPERM || err == -EACCES)
		remote->err = -EPERM;
	else if (err == -ETIMEDOUT)
		remote->err = err;
}

static void fill_window(void *data)
{
	struct remote *remote = data;
	struct iovec local = { remote->bytes, sizeof(remote->bytes) };
	struct iovec far = { (void *)remote->start, sizeof(remote->bytes) };
	ssize_t size = process_vm_readv((pid_t)remote->tid, &local, 1, &far, 1, 0);

	if (size < 0)
		note_failure(remote, -errno);
	remote->size = MAX(size, 0);
}

bool remote__read(struct remote *remote, uint64_t address, void *out, size_t size)
{
	while (size) {
		if (address - remote->start >= remote->size && !remote->err) {
			remote->start = address & ~(uint64_t)(ALIGNMENT - 1);
			remote->size = 0;
			note_failure(remote, guard__call(remote->tid, fill_window, remote,
							 sizeof(*remote)));
		}

		uint64_t offset = address - remote->start;

		if (offset >= remote->size)
			return false;

		size_t part = MIN(size, remote->size - offset);

		out = mempcpy(out, remote->bytes + offset, part);
		address += part;
		size -= part;
	}
	return true;
}

void remote__forget(struct remote *remote)
{
	remote->size = 0;
}

struct maps_request {
	uint32_t tid;
	enum procmaps_scope scope;
	int err;
	struct procmaps maps;
};

static void read_maps(void *data)
{
	struct maps_request *request = data;

	request->err = procmaps__read(&request->maps, request->tid, request->scope);
}

static bool request_maps(struct remote *remote, enum procmaps_scope scope, struct procmaps *maps)
{
	struct maps_request request = { .tid = remote->tid, .scope = scope };
	int err = remote->err ?: guard__call(remote->tid, read_maps, &request, sizeof(request)) ?: request.err;

	note_failure(remote, err);
	*maps = request.maps;
	return !err;
}

bool remote__read_maps(struct remote *remote, struct procmaps *maps)
{
	return request_maps(remote, PROCMAPS_EXECUTABLE, maps);
}

bool remote__read_all_maps(struct remote *remote, struct procmaps *maps)
{
	return request_maps(remote, PROCMAPS_ALL, maps);
}
