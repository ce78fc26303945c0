/* The rules of this machine's own libraries: against libdw, and with their CFI set aside. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/unwind/cfi_index.h"
#include "libtrace/unwind/gaps.h"
#include "libtrace/unwind/insn.h"
#include "tests/replay/rows.h"
#include "tests/unit/unit.h"

#define CHUNK_SIZE (1U << UNWIND_CHUNK_BITS)

static int open_library(const char *name)
{
	void *handle = dlopen(name, RTLD_LAZY);
	struct link_map *map;

	assert_non_null(handle);
	assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, &map), 0);
	return open(map->l_name, O_RDONLY | O_CLOEXEC);
}

static void check_column(Dwarf_Frame *frame, int reg, uint8_t place, int32_t offset)
{
	Dwarf_Op space[3], *ops;
	size_t count;

	assert_int_equal(dwarf_frame_register(frame, reg, space, &ops, &count), 0);
	if (!count) {
		/* Unchanged, which for rbx libdw reports as undefined. */
		assert_true(place == UNWIND_PLACE_SAME ||
			    (place == UNWIND_PLACE_REGISTER && offset == reg));
	} else if (ops[0].atom == DW_OP_regx) {
		assert_int_equal(place, UNWIND_PLACE_REGISTER);
		assert_int_equal(offset, ops[0].number);
	} else if (count == 1 || ops[1].atom == DW_OP_plus_uconst) {
		assert_int_equal(place, UNWIND_PLACE_CFA);
		assert_int_equal(offset, count == 1 ? 0 : (int64_t)ops[1].number);
	} else {
		assert_true(place == UNWIND_PLACE_BASE || place == UNWIND_PLACE_LOST);
	}
}

/* Returns whether the rule was an ordinary one, checked in full. */
static bool check_rule(Dwarf_Frame *frame, const struct unwind_rule *rule)
{
	bool is_signal_frame;
	int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal_frame);
	Dwarf_Op *ops;
	size_t count;

	assert_int_not_equal(rule->kind, UNWIND_KIND_FRAME_POINTER);
	assert_int_not_equal(rule->kind, UNWIND_KIND_DEAD_END);
	assert_true(!is_signal_frame || rule->kind == UNWIND_KIND_SIGNAL);
	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);

	/* longjmp and setcontext give sp a rule of its own. */
	if (rule->kind != UNWIND_KIND_OFFSET || (!ops[0].number2 && ops[0].number != ARCH_REG_SP))
		return false;
	assert_int_equal(count, 1);
	assert_int_equal(ops[0].atom, DW_OP_bregx);
	assert_int_equal(rule->cfa_register, ops[0].number);
	assert_int_equal(rule->cfa_offset, ops[0].number2);
	check_column(frame, return_column, rule->ra_place, rule->ra_offset);
	check_column(frame, ARCH_REG_FP, rule->fp_place, rule->fp_offset);
	if (ARCH_X86_64)
		check_column(frame, ARCH_REG_BX, rule->bx_place, rule->bx_offset);
	return true;
}

static void check_order(const struct unwind_rows *rows)
{
	assert_int_equal(rows->items[0].offset, 0);
	for (size_t i = 1; i < rows->count; i++) {
		assert_true(rows->items[i - 1].offset < rows->items[i].offset);
		assert_memory_not_equal(&rows->items[i - 1].rule, &rows->items[i].rule,
					sizeof(struct unwind_rule));
	}
}

static void compare_with_libdw(const char *name)
{
	OWNED(elf_file) *file = elf_file__new(guarded_file__adopt(open_library(name)));
	OWNED(unwind_table) *table = unwind_table__new(file);
	OWNED_VEC struct unwind_rows rows = { 0 };
	Elf *elf = elf_begin(guarded_file__fd(elf_file__source(file)), ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	const struct elf_section *text = elf_file__section_named(file, ".text");
	uint64_t bias = text->address - text->offset, chunk = UINT64_MAX, end;
	size_t ordinary = 0, special = 0;

	for (uint64_t address = text->address; address < text->address + text->size;
	     address = end) {
		OWNED_MEM Dwarf_Frame *frame = NULL;

		end = address + 1;
		if (dwarf_cfi_addrframe(cfi, address, &frame))
			continue;
		dwarf_frame_info(frame, NULL, &end, NULL);

		/* Both ends of libdw's row. */
		for (int side = 0; side < 2; side++) {
			uint64_t offset = (side ? end - 1 : address) - bias;

			if (chunk != offset / CHUNK_SIZE) {
				chunk = offset / CHUNK_SIZE;
				unwind_table__rows(table, (uint32_t)chunk, &rows);
				check_order(&rows);
			}
			if (check_rule(frame, unwind_rows__find(&rows, (uint16_t)offset)))
				ordinary++;
			else
				special++;
		}
	}
	assert_true(ordinary > 20000);
	assert_in_range(special, 0, 40);
	dwarf_cfi_end(cfi);
	elf_end(elf);
}

static void libc_matches_libdw(void **state)
{
	compare_with_libdw("libc.so.6");
}

static void libstdcxx_matches_libdw(void **state)
{
	compare_with_libdw("libstdc++.so.6");
}

static uint64_t offset_of(const struct elf_file *file, const char *symbol)
{
	void *function = dlsym(dlopen("libc.so.6", RTLD_LAZY), symbol);
	uint64_t offset;
	Dl_info info;

	assert_true(dladdr(function, &info));
	assert_true(elf_file__address_to_offset(
		file, (uintptr_t)function - (uintptr_t)info.dli_fbase, &offset));
	return offset;
}

static void function_start_comes_from_the_fde(void **state)
{
	OWNED(elf_file) *file = elf_file__new(guarded_file__adopt(open_library("libc.so.6")));
	OWNED(unwind_table) *table = unwind_table__new(file);
	uint64_t offset = offset_of(file, "setvbuf"), start = 0;

	for (uint64_t inside = 0; inside <= 64; inside += 32) {
		assert_int_equal(unwind_table__function_start(table, offset + inside, &start), 0);
		assert_int_equal(start, offset);
	}
	assert_int_equal(unwind_table__function_start(table, 0, &start), -ENOENT);
	assert_int_equal(unwind_table__function_start(table, UINT64_MAX, &start), -ENOENT);
}

static void scanning_finds_what_the_header_does(void **state)
{
	OWNED(elf_file) *file = elf_file__new(guarded_file__adopt(open_library("libc.so.6")));
	size_t size = elf_file__size(file);
	OWNED_MEM uint8_t *image = elf_file__load(file, 0, size, size);

	image[elf_file__segment_of_type(file, PT_GNU_EH_FRAME)->offset] = 0xff; /* its version */

	OWNED(elf_file) *damaged = elf_file__from_memory(image, size);
	OWNED(unwind_table) *by_header = unwind_table__new(file);
	OWNED(unwind_table) *by_scan = unwind_table__new(damaged);
	OWNED_VEC struct unwind_rows expected = { 0 };
	OWNED_VEC struct unwind_rows found = { 0 };

	for (uint32_t chunk = 0; chunk <= size / CHUNK_SIZE + 1; chunk++) {
		unwind_table__rows(by_header, chunk, &expected);
		unwind_table__rows(by_scan, chunk, &found);
		assert_int_equal(found.count, expected.count);
		for (size_t i = 0; i < found.count; i++) {
			assert_int_equal(found.items[i].offset, expected.items[i].offset);
			assert_memory_equal(&found.items[i].rule, &expected.items[i].rule,
					    sizeof(struct unwind_rule));
		}
	}
}

static bool find_same_cfa(const struct unwind_rule *derived, const struct unwind_rule *truth)
{
	if (derived->cfa_register == truth->cfa_register)
		return derived->cfa_offset == truth->cfa_offset;
	return derived->cfa_register == ARCH_REG_FP ? derived->fp_offset == truth->fp_offset
						    : truth->cfa_register != ARCH_REG_SP;
}

static void machine_code_gives_what_cfi_says(void **state)
{
	OWNED(elf_file) *file = elf_file__new(guarded_file__adopt(open_library("libc.so.6")));
	const struct elf_section *text = elf_file__section_named(file, ".text");
	struct code_range range = { text->address, text->address + text->size };
	OWNED_WINDOW code = { .file = file, .extent = file_extent__of_segment(file, range.start) };
	struct cfi_index *index = cfi_index__new(file, CFI_EH_FRAME);
	OWNED(canvas) *truth = canvas__new(range);
	OWNED(canvas) *derived = canvas__new(range);
	size_t right = 0, wrong = 0, blank = 0;
	struct insn insn;

	cfi_index__paint(index, truth);
	cfi_index__free(index);
	gaps__paint(&code, range.start, derived);

	for (uint64_t address = range.start; address < range.end; address += insn.size) {
		const struct unwind_rule *expected = canvas__rule(truth, address);
		const struct unwind_rule *found = canvas__rule(derived, address);

		insn = insn__decode(file_window__read(&code, address, INSN_MAX_SIZE));
		if (!expected || expected->kind != UNWIND_KIND_OFFSET || insn.flow == INSN_PADDING)
			continue;
		assert_int_not_equal(insn.flow, INSN_INVALID);
		if (!found || found->kind != UNWIND_KIND_OFFSET)
			blank++;
		else if (find_same_cfa(found, expected))
			right++;
		else
			wrong++;
	}
	print_message("right %zu, wrong %zu, no rule %zu\n", right, wrong, blank);
	assert_true(right > 200000);
	assert_in_range(wrong, 0, right / 200);
	assert_in_range(blank, 0, right / 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_matches_libdw),
		cmocka_unit_test(libstdcxx_matches_libdw),
		cmocka_unit_test(function_start_comes_from_the_fde),
		cmocka_unit_test(scanning_finds_what_the_header_does),
		cmocka_unit_test(machine_code_gives_what_cfi_says),
	};

	elf_version(EV_CURRENT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
