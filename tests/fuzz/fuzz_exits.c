/* Whatever the file holds, each exit that is found decodes as a return. */
// seeds: build/workloads/endings
// seeds: build/workloads/unwind_tour_musl_static
#include <assert.h>

#include "libtrace/probe/code/exits.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(elf_file) *file = elf_file__from_memory(data, size);

	if (!file)
		return 0;

	OWNED(code_reader) *reader = code_reader__new(file);

	for (uint64_t distance = 0; distance < 1024; distance += 80) {
		uint64_t entry = elf_file__entry(file) + distance;
		OWNED_EXITS exits = exits__find(reader, entry);

		VEC_FOR_EACH(&exits.returns, address)
			assert(code_reader__decode(reader, *address).flow == INSN_RETURN);
		code_reader__follows_call(reader, entry);
	}
	return 0;
}
