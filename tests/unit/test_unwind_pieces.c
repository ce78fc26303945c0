/* Rules for a piece of a chunk: the same as the whole chunk's, from far less of the file. */
#include <fcntl.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/unwind/cfi_index.h"
#include "libtrace/unwind/gaps.h"
#include "tests/replay/rows.h"
#include "tests/unit/unit.h"

#define PIECE_SIZE (1U << UNWIND_PIECE_BITS)

static struct elf_file *open_workload(const char *path)
{
	struct elf_file *file =
		elf_file__new(guarded_file__adopt(open(path, O_RDONLY | O_CLOEXEC)));

	assert_non_null(file);
	return file;
}

/* Counts the pieces of the text by their source. */
static void compare_with_chunks(const char *path, size_t counts[RULES_NEED_CHUNK + 1])
{
	OWNED(elf_file) *file = open_workload(path);
	OWNED(unwind_table) *table = unwind_table__new(file);
	const struct elf_section *text = elf_file__section_named(file, ".text");
	OWNED_VEC struct unwind_rows whole = {};
	OWNED_VEC struct unwind_rows piece = {};

	for (uint64_t start = text->offset - text->offset % PIECE_SIZE;
	     start < text->offset + text->size; start += PIECE_SIZE) {
		enum rule_source source = unwind_table__piece(table, start + 1, &piece);

		counts[source]++;
		assert_int_equal(piece.items[0].offset, (uint16_t)start);
		if (source == RULES_NEED_CHUNK)
			continue;
		unwind_table__rows(table, start >> UNWIND_CHUNK_BITS, &whole);
		for (uint64_t offset = start; offset < start + PIECE_SIZE; offset++)
			assert_memory_equal(unwind_rows__find(&piece, offset),
					    unwind_rows__find(&whole, offset),
					    sizeof(struct unwind_rule));
	}
}

static void tables_give_a_piece_what_they_give_its_chunk(void **state)
{
	size_t counts[RULES_NEED_CHUNK + 1] = {};

	compare_with_chunks(BUILD_DIR "/workloads/unwind_tour_debug_frame", counts);
	assert_true(counts[RULES_FROM_TABLES] > 100);
	assert_in_range(counts[RULES_NEED_CHUNK], 0, 4);
}

static void code_with_no_fences_needs_its_chunk(void **state)
{
	size_t counts[RULES_NEED_CHUNK + 1] = {};

	compare_with_chunks(BUILD_DIR "/workloads/unwind_tour_musl_static", counts);
	assert_true(counts[RULES_NEED_CHUNK] > 2);
	assert_int_equal(counts[RULES_FROM_CODE], 0);
}

/* Returns how many bytes the piece has a rule for, and the compiler too. */
static size_t check_piece(struct file_window *code, const struct canvas *truth, uint64_t start)
{
	OWNED(canvas) *derived =
		canvas__new((struct code_range){ start - GAPS_LEAD, start + PIECE_SIZE });
	size_t checked = 0;

	if (gaps__paint_fenced(code, start, derived) != RULES_FROM_CODE)
		return 0;
	for (uint64_t address = start; address < derived->range.end; address++) {
		const struct unwind_rule *expected = canvas__rule(truth, address);
		const struct unwind_rule *found = canvas__rule(derived, address);

		if (!expected)
			continue;
		assert_non_null(found);
		assert_int_equal(found->kind, UNWIND_KIND_OFFSET);
		assert_int_equal(found->cfa_register, expected->cfa_register);
		assert_int_equal(found->cfa_offset, expected->cfa_offset);
		checked++;
	}
	return checked;
}

static void fenced_code_gives_what_the_compiler_says(void **state)
{
	if (!ARCH_X86_64)
		skip_because("only x86-64 has fences");

	OWNED(elf_file) *file = open_workload(BUILD_DIR "/workloads/browser_like");
	const struct elf_section *text = elf_file__section_named(file, ".text");
	struct code_range range = { text->address, text->address + text->size };
	OWNED_WINDOW code = { .file = file, .extent = file_extent__of_segment(file, range.start) };
	struct cfi_index *index = cfi_index__new(file, CFI_DEBUG_FRAME);
	OWNED(canvas) *truth = canvas__new(range);
	size_t checked = 0;

	cfi_index__paint(index, truth);
	cfi_index__free(index);
	for (uint64_t start = range.start; start < range.end; start += PIECE_SIZE)
		checked += check_piece(&code, truth, start);
	assert_true(checked > text->size / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tables_give_a_piece_what_they_give_its_chunk),
		cmocka_unit_test(code_with_no_fences_needs_its_chunk),
		cmocka_unit_test(fenced_code_gives_what_the_compiler_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
