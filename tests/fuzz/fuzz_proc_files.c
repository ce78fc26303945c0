/* The maps, status and stat files of a process. */
#include <assert.h>

#include "libtrace/base/owned.h"
#include "libtrace/sys/procinfo.h"
#include "libtrace/sys/procmaps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	OWNED_FILE FILE *first = fmemopen((void *)data, size, "r");
	OWNED_FILE FILE *second = fmemopen((void *)data, size, "r");
	OWNED_PROCMAPS maps = {};
	struct procinfo info;

	procmaps__parse(&maps, first, PROCMAPS_ALL);
	VEC_FOR_EACH(&maps.mappings, map)
		assert(procmaps__find(&maps, map->end - 1) == map);

	rewind(first);
	if (procinfo__parse(first, second, &info) == 0)
		assert(info.own_tgid);
	return 0;
}
