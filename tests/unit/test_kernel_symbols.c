#include <string.h>

#include "libtrace/sym/kernel_symbols.h"
#include "libtrace/sys/kallsyms.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define TEXT 0xffffffff81000000
#define MODULES 0xffffffffc0000000

/* As in the real file, a module's symbols are in no order. */
static const char fixture[] = "0000000000001000 A cpu_number\n"
			      "ffffffff81000000 T _stext\n"
			      "ffffffff81000100 T __sched_text_start\n"
			      "ffffffff81000100 T schedule\n"
			      "ffffffff810001f0 t __pfx_finish_task_switch.isra.0\n"
			      "ffffffff81000200 t finish_task_switch.isra.0\n"
			      "ffffffff81000300 t finish_task_switch.isra.0.cold\n"
			      "ffffffff81000380 t finish_task_switcher\n"
			      "ffffffff81000400 T __ia32_sys_pause\n"
			      "ffffffff81000400 T __x64_sys_pause\n"
			      "ffffffff81000500 T _etext\n"
			      "ffffffff82000000 D jiffies\n"
			      "ffffffffc0000100 t xfs_write\t[xfs]\n"
			      "ffffffffc0000200 d xfs_stats\t[xfs]\n"
			      "ffffffffc0000000 t xfs_read\t[xfs]\n"
			      "ffffffffc0000010 t $x\t[xfs]\n"
			      "ffffffffc0100000 t bpf_prog_1_old\t[bpf]\n";

static struct kernel_symbols *load(const char *text)
{
	scratch__write("kallsyms", "w", text);
	return kernel_symbols__new(scratch__path("kallsyms"));
}

static struct frame expect(struct kernel_symbols *symbols, uint64_t address, const char *name)
{
	struct frame frame;

	kernel_symbols__resolve(symbols, address, &frame);
	assert_string_equal(frame.name, name ?: "[unknown]");
	assert_int_equal(frame.unnamed, !name);
	assert_int_equal(frame.kind, FRAME_KERNEL);
	return frame;
}

static void a_function_with_no_pad_does_not_take_its_neighbours(void **state)
{
	OWNED(kernel_symbols) *symbols = load("ffffffff81000000 T _stext\n"
					      "ffffffff81000010 T __pfx_die\n"
					      "ffffffff81000020 T die\n"
					      "ffffffff81000060 t die_header\n"
					      "ffffffff81000100 T _etext\n");

	expect(symbols, TEXT + 0x14, "die");
	expect(symbols, TEXT + 0x30, "die");
	expect(symbols, TEXT + 0x60, "die_header");
}

static void reading_stops_once_past_a_functions_clones(void **state)
{
	OWNED_FILE FILE *file = tmpfile();
	struct kallsyms table = {};
	struct kallsyms_match match;

	for (unsigned long i = 0; i < 20000; i++)
		fprintf(file, "%lx t %s.%lu\n", TEXT + i, i == 5000 || i == 8000 ? "goal" : "goals",
			i);
	rewind(file);
	assert_int_equal(kallsyms__parse_past(&table, file, "goal"), 0);
	assert_true(kallsyms__at(&table, TEXT + 8000, &match));
	assert_string_equal(match.name, "goal.8000");
	assert_in_range(table.symbols.count, 8000, 15000);
	kallsyms__done(&table);
}

static void names_functions_and_modules(void **state)
{
	OWNED(kernel_symbols) *symbols = load(fixture);

	struct frame frame = expect(symbols, TEXT + 0x123, "schedule");
	assert_int_equal(frame.offset, 0x23);
	assert_string_equal(frame.module->name, "kernel");
	expect(symbols, TEXT + 0x1ef, "schedule");
	expect(symbols, TEXT + 0x1f4, "finish_task_switch.isra.0");
	expect(symbols, TEXT + 0x400, "__x64_sys_pause");
	assert_string_equal(expect(symbols, MODULES + 0x20, "xfs_read").module->name, "xfs");
	expect(symbols, MODULES + 0x100010, "bpf_prog_1_old");
	assert_null(kernel_symbols__problem(symbols));
}

static void what_is_in_no_function_has_no_name(void **state)
{
	OWNED(kernel_symbols) *symbols = load(fixture);

	expect(symbols, 0x1004, NULL);
	expect(symbols, TEXT - 1, NULL);
	expect(symbols, TEXT + 0x500, NULL);
	expect(symbols, MODULES + 0x208, NULL);
	expect(symbols, MODULES + 0x200000, NULL);
	expect(symbols, UINT64_MAX, NULL);
}

static void a_program_loaded_later_is_named(void **state)
{
	OWNED(kernel_symbols) *symbols = load(fixture);
	const char *old = expect(symbols, MODULES + 0x100010, "bpf_prog_1_old").name;

	/* Right behind the old one, whose name it would otherwise get. */
	scratch__write("kallsyms", "a", "ffffffffc0100080 t bpf_prog_2_new\t[bpf]\n");
	kernel_symbols__expire(symbols);
	expect(symbols, MODULES + 0x100090, "bpf_prog_2_new");
	assert_string_equal(old, "bpf_prog_1_old");

	/* Once for each expiry, however many addresses are unknown. */
	scratch__write("kallsyms", "a", "ffffffffc0300000 t bpf_prog_3_last\t[bpf]\n");
	expect(symbols, MODULES + 0x300000, NULL);
	kernel_symbols__expire(symbols);
	expect(symbols, MODULES + 0x300000, "bpf_prog_3_last");
}

static void modules_are_read_again_only_when_they_change(void **state)
{
	scratch__write("modules", "w", "xfs 4096 1 - Live 0xffffffffc0000000\n");

	OWNED(kernel_symbols) *symbols = load(fixture);
	expect(symbols, MODULES + 0x20, "xfs_read");

	scratch__write("kallsyms", "w", "ffffffffc0000000 t zfs_read\t[zfs]\n");
	scratch__write("modules", "w", "xfs 4096 2 - Live 0xffffffffc0000000\n");
	kernel_symbols__expire(symbols);
	expect(symbols, TEXT + 0x123, "schedule");
	expect(symbols, MODULES + 0x20, "xfs_read");

	scratch__write("modules", "w", "zfs 4096 0 - Live 0xffffffffc0000000\n");
	kernel_symbols__expire(symbols);
	expect(symbols, MODULES + 0x20, "zfs_read");
}

static void finds_a_function_under_its_suffix(void **state)
{
	OWNED(kernel_symbols) *symbols = load(fixture);
	struct kernel_function found[4];

	assert_int_equal(kernel_symbols__find(symbols, "finish_task_switch", found, 4), 1);
	assert_string_equal(found[0].name, "finish_task_switch.isra.0");
	assert_int_equal(found[0].start, TEXT + 0x200);
	assert_int_equal(found[0].end, TEXT + 0x300);
	assert_int_equal(kernel_symbols__find(symbols, "xfs_read", found, 4), 1);
	assert_string_equal(found[0].module, "xfs");
	assert_int_equal(kernel_symbols__find(symbols, "jiffies", found, 4), 0);
}

static void hidden_addresses_name_their_cause(void **state)
{
	static const char *const causes[][2] = { { "2", "kptr_restrict=2" },
						 { "1", "CAP_SYSLOG" } };
	struct kernel_function found;

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		scratch__shell("mkdir -p sys/kernel; echo %s >sys/kernel/kptr_restrict",
			       causes[i][0]);

		OWNED(kernel_symbols) *symbols =
			load("0000000000000000 T _stext\n0000000000000000 T schedule\n");
		expect(symbols, TEXT, NULL);
		expect(symbols, 0, NULL);
		assert_non_null(strstr(kernel_symbols__problem(symbols), causes[i][1]));
		assert_int_equal(kernel_symbols__find(symbols, "schedule", &found, 1), 1);
	}
}

static void a_missing_file_is_reported(void **state)
{
	OWNED(kernel_symbols) *symbols = kernel_symbols__new(scratch__path("absent"));

	expect(symbols, TEXT, NULL);
	assert_non_null(strstr(kernel_symbols__problem(symbols), "No such file"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_functions_and_modules),
		cmocka_unit_test(what_is_in_no_function_has_no_name),
		cmocka_unit_test(a_program_loaded_later_is_named),
		cmocka_unit_test(modules_are_read_again_only_when_they_change),
		cmocka_unit_test(finds_a_function_under_its_suffix),
		cmocka_unit_test(hidden_addresses_name_their_cause),
		cmocka_unit_test(a_function_with_no_pad_does_not_take_its_neighbours),
		cmocka_unit_test(reading_stops_once_past_a_functions_clones),
		cmocka_unit_test(a_missing_file_is_reported),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}
