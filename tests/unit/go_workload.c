#include "tests/unit/go_workload.h"

#include <assert.h>
#include <sys/stat.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

char *go_workload__load(size_t *ret_size)
{
	OWNED_FILE FILE *file = fopen(BUILD_DIR "/workloads/goroutines", "re");
	struct stat status;
	int err = file ? fstat(fileno(file), &status) : -1;

	assert(!err);

	char *bytes = mem__alloc(status.st_size, 1);

	*ret_size = fread(bytes, 1, status.st_size, file);
	return bytes;
}
