/* USDT operands come from other users' files: a readable one stays within the saved registers. */
#include <assert.h>
#include <elf.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/probe/values/arguments.h"

static bool find_symbol(const struct usdt_site *site, const char *name, enum symbol_form form,
			uint64_t *ret_value)
{
	*ret_value = INT64_MAX;
	return strlen(name) % 2;
}

static void check_operands(const char *text, uint16_t machine, size_t register_count)
{
	struct probe_arguments arguments;

	probe_arguments__of_usdt(&arguments, text,
				 &(struct usdt_site){ machine, UINT64_MAX, find_symbol, NULL });
	for (size_t i = 0; i < arguments.count; i++) {
		const struct probe_fetch *fetch = &arguments.items[i].fetch;

		assert(arguments.items[i].obstacle ||
		       (fetch->offset < register_count * 8 &&
			fetch->index_offset < register_count * 8 && fetch->size >= 1 &&
			fetch->size <= 8 && fetch->source));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_MEM char *text = mem__alloc(size + 1, 1);
	struct probe_arguments fields;

	memcpy(text, data, size);
	check_operands(text, EM_X86_64, 21);
	check_operands(text, EM_AARCH64, 32);
	probe_arguments__of_format(&fields, text);
	return 0;
}
