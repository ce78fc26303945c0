#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/kern/btf_index.h"

/* The input is the types and then the strings; its first byte says where they part. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size || data[0] >= size)
		return 0;

	struct btf_header header = { .magic = BTF_MAGIC,
				     .hdr_len = sizeof(header),
				     .type_len = data[0],
				     .str_off = data[0],
				     .str_len = size - 1 - data[0] };
	size_t file_size = sizeof(header) + size - 1;
	OWNED_MEM char *file = mem__alloc(file_size, 1);

	memcpy(mempcpy(file, &header, sizeof(header)), data + 1, size - 1);

	OWNED(btf_index) *index = btf_index__new(byte_source__of_memory(file, file_size));

	for (__u32 id = 1; index && id <= data[0] / sizeof(struct btf_type); id++) {
		OWNED_MEM struct btf_type *type = btf_index__read(index, id);
		const char *name =
			type ? btf__name_by_offset(btf_index__names(index), type->name_off) : "";

		assert(name);
		assert(btf_index__next(index, name, id - 1) <= data[0]);
	}
	return 0;
}
