#include "libtrace/stacks/code_scope.h"

#include <fcntl.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/memory_budget.h"

#define SMALL_PROGRAM_KB (16 << 10)
#define MANY_PROGRAMS 8
#define WAKERS 2
/* With less memory to spare, there is room for no more than a few. */
#define AMPLE_BYTES (128 << 20)
#define FEW_PROGRAMS 2

/* By the code that it has mapped. Should more than that come to run, the maps start afresh. */
static size_t scope_of_process(uint32_t tid)
{
	OWNED_COUNTERS struct counters status = {};
	OWNED_MEM char *path = mem__printf("/proc/%u/status", tid);

	counters__read(&status, AT_FDCWD, path, COUNTERS_NAMED);

	double scope =
		(counters__value(&status, "VmExe", 0) + counters__value(&status, "VmLib", 0)) /
		SMALL_PROGRAM_KB;

	return scope < MANY_PROGRAMS ? (size_t)scope + 1 : MANY_PROGRAMS;
}

size_t code_scope__choose(const struct target_options *targets, const struct stack_options *options)
{
	const struct id_list *list = targets->tgids.ids.count ? &targets->tgids : &targets->tids;
	size_t scope = MANY_PROGRAMS;

	if (targets->tgids.ids.count + targets->tids.ids.count == 1 && !targets->children)
		scope = scope_of_process(list->ids.items[0]) + (options->walks_others ? WAKERS : 0);
	return MIN(scope, memory_budget__allows(AMPLE_BYTES) ? MANY_PROGRAMS : FEW_PROGRAMS);
}
