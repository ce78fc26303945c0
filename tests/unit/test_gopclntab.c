#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/gopclntab.h"
#include "tests/unit/go_image.h"
#include "tests/unit/named_file.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

/* Where the made-up table keeps its parts. */
enum {
	INDEX = 80,
	RECORD = 112,
	NAME = 176,
	SP = 192,
	SIZE = 256
};

static void put(uint8_t *table, size_t at, uint64_t value, size_t size)
{
	memcpy(table + at, &value, size);
}

/* One function, main.f, of 0x20 bytes, that has 8 more bytes on the stack after the first 4. */
static struct elf_file *make_table(uint32_t magic, uint64_t text)
{
	bool oldest = magic == 0xfffffffb, relative = magic < 0xfffffffa;
	size_t field = relative ? 4 : 8, index = oldest ? 16 : INDEX, offsets = relative ? 32 : 24;
	uint64_t start = relative ? 0x10 : GO_IMAGE_TEXT + 0x10;
	uint8_t table[SIZE] = { [6] = 1, [7] = 8, [8] = 1, [SP] = 2, 4, 16, 0x1c };

	put(table, 0, magic, 4);
	if (relative)
		put(table, 24, text, 8);
	if (!oldest) {
		put(table, offsets, NAME - 2, 8);
		put(table, offsets + 24, SP - 1, 8);
		put(table, offsets + 32, INDEX, 8);
	}
	put(table, index, start, field);
	put(table, index + field, oldest ? RECORD : RECORD - INDEX, field);
	put(table, index + 2 * field, start + 0x20, field);
	put(table, RECORD, start, field);
	put(table, RECORD + field, oldest ? NAME : 2, 4);
	put(table, RECORD + field + 12, oldest ? SP : 1, 4);
	table[RECORD + field + (magic == 0xfffffff1 ? 37 : 33)] = GO_FUNCTION_TOP_FRAME;
	memcpy(table + NAME, "main.f", sizeof("main.f"));
	return go_image__new(table, sizeof(table));
}

static void sum_ranges(void *context, uint64_t start, uint64_t end, int32_t sp_delta)
{
	*(uint64_t *)context += (end - start) * sp_delta;
}

static void every_layout_is_read(void **state)
{
	static const uint64_t layouts[][2] = {
		{ 0xfffffffb },		       /* Go 1.2 */
		{ 0xfffffffa },		       /* 1.16 */
		{ 0xfffffff0, GO_IMAGE_TEXT }, /* 1.18 */
		{ 0xfffffff1, GO_IMAGE_TEXT }, /* 1.20 */
		{ 0xfffffff1 },		       /* 1.26 */
	};

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		OWNED(elf_file) *elf = make_table(layouts[i][0], layouts[i][1]);
		OWNED(gopclntab) *table = gopclntab__open(elf);
		struct go_function function;
		uint64_t sum = 0;

		assert_non_null(table);
		assert_false(gopclntab__find(table, GO_IMAGE_TEXT + 0xf, &function));
		assert_false(gopclntab__find(table, GO_IMAGE_TEXT + 0x30, &function));
		assert_true(gopclntab__find(table, GO_IMAGE_TEXT + 0x2f, &function));
		assert_int_equal(function.flags, i ? GO_FUNCTION_TOP_FRAME : 0);
		assert_true(gopclntab__walk_sp(table, &function, sum_ranges, &sum));
		assert_int_equal(sum, 0x1c * 8);

		OWNED_MEM char *name = gopclntab__name(table, &function);
		assert_string_equal(name, "main.f");
	}
}

static void a_stripped_program_has_the_names_that_nm_showed(void **state)
{
	const char *program = BUILD_DIR[0] == '/' ? BUILD_DIR : "$ROOT/" BUILD_DIR;
	OWNED(modules) *modules = modules__new(&(struct symbol_options){});
	OWNED_MEM char *symbols = mem__strdup(
		scratch__shell("cp %s/workloads/named_go full; strip full -o stripped; nm full | "
			       "grep -E ' [Tt] (main|os)\\.[^.]*(\\)\\.[a-zA-Z]*)?$'",
			       program));
	struct module *module = named_file__open(modules, "stripped");
	int count = 0;

	for (char *line = strtok(symbols, "\n"); line; line = strtok(NULL, "\n"), count++) {
		uint64_t offset;

		assert_true(elf_file__address_to_offset(module__elf(module),
							strtoull(line, &line, 16), &offset));
		assert_string_equal(named_file__name_at(module, offset), line + strlen(" T "));
	}
	assert_true(count > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_layout_is_read),
		cmocka_unit_test(a_stripped_program_has_the_names_that_nm_showed),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}
