#include "libtrace/runtime/function_parts.h"

#include <string.h>

#include "libtrace/base/table.h"
#include "libtrace/elf/elf_file.h"
#include "libtrace/unwind/unwind_table.h"

#define MAX_FUNCTION_BYTES (1 << 20)
/* Bytes are not decoded as instructions, so a few will look like jumps by chance. */
#define MIN_JUMPS 8
#define JUMP_SIZE 6

static bool is_conditional_jump(const uint8_t *code)
{
	return code[0] == 0x0f && (code[1] & 0xf0) == 0x80;
}

/* Functions that the CFI knows lie side by side, so "is in this one" changes only once. */
uint64_t function_parts__end(struct unwind_table *table, uint64_t start)
{
	uint64_t last = start, found;

	for (uint64_t step = MAX_FUNCTION_BYTES; step; step /= 2) {
		if (!unwind_table__function_start(table, last + step, &found) && found == start)
			last += step;
	}
	return last + 1;
}

/* Only a function's own parts are entered in the middle. Compilers split none for arm64. */
void function_parts__find(struct module *module, struct offset_range *parts, size_t max)
{
	struct unwind_table *table = module__unwind_table(module);
	const struct offset_range whole = parts[0];
	size_t size = whole.end - whole.start, count = 1;
	OWNED_MEM uint8_t *code =
		elf_file__load(module__elf(module), whole.start, size, MAX_FUNCTION_BYTES);
	struct table jumps = TABLE_OF(uint64_t, uint32_t);

	for (size_t at = 0; ARCH_X86_64 && code && at + JUMP_SIZE <= size && count < max; at++) {
		int32_t distance;

		if (!is_conditional_jump(code + at))
			continue;
		memcpy(&distance, code + at + JUMP_SIZE - sizeof(distance), sizeof(distance));

		uint64_t target = whole.start + at + JUMP_SIZE + distance, start;

		if (target - whole.start < size ||
		    unwind_table__function_start(table, target, &start) || start == target)
			continue;
		if (++*(uint32_t *)table__insert(&jumps, &start, NULL) == MIN_JUMPS)
			parts[count++] =
				(struct offset_range){ start, function_parts__end(table, start) };
	}
	table__done(&jumps);
}
