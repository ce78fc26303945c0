/* Whatever a file holds, the searches for Ruby's landmarks and for thread-local variables end. */
// seeds: build/workloads/unwind_tour_musl_static
// seeds: build/workloads/unwind_tour
#include <assert.h>

#include "libtrace/elf/elf_file.h"
#include "libtrace/runtime/ruby/landmarks.h"
#include "libtrace/runtime/thread_local.h"
#include "libtrace/unwind/unwind_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *elf = elf_file__from_memory(data, size);
	struct thread_local_place place;
	uint64_t entry;

	if (!elf)
		return 0;

	OWNED(unwind_table) *table = unwind_table__new(elf);

	if (thread_local__find(elf, 0, &place))
		assert(place.way != THREAD_LOCAL_NONE && place.size <= 4096);
	ruby_landmarks__id_names(elf);
	if (elf_file__code_offset(elf, elf_file__entry(elf), &entry)) {
		struct offset_range loop = ruby_landmarks__loop(elf, table, entry);

		assert(loop.start <= loop.end);
	}
	return 0;
}
