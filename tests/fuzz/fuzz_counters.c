/* What usecheck reads: files of counters, a process's stat, and records of the kernel's log. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/kernel_log.h"
#include "libtrace/sys/process_usage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	OWNED_FILE FILE *file = fmemopen((void *)data, size, "r");
	OWNED_MEM char *record = strndup((const char *)data, size);
	struct process_usage usage;
	struct kernel_error error;

	for (enum counter_layout layout = 0; layout <= COUNTERS_BARE; layout++) {
		OWNED_COUNTERS struct counters counters = {};

		counters__parse(&counters, file, layout);
		VEC_FOR_EACH(&counters.rows, row)
			assert(row->count <= COUNTER_MAX_VALUES && counter_row__value(row, 0) >= 0);
		rewind(file);
	}
	if (process_usage__parse(file, &usage))
		assert(strlen(usage.comm) < sizeof(usage.comm));
	if (kernel_log__parse(record, &error))
		assert(!strchr(error.text, '\n'));
	return 0;
}
