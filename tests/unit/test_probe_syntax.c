#include <elf.h>
#include <string.h>

#include "libtrace/base/owned.h"
#include "libtrace/probe/points/binary.h"
#include "libtrace/probe/points/matcher.h"
#include "libtrace/probe/values/arguments.h"
#include "tests/unit/unit.h"

static void probes_are_written_as_in_bcc(void **state)
{
	static const struct {
		const char *text;
		enum probe_kind kind;
		const char *binary, *group, *pattern;
	} cases[] = {
		{ "vfs_*", PROBE_KERNEL, "-", "-", "vfs_*" },
		{ "p::vfs_read", PROBE_KERNEL, "-", "-", "vfs_read" },
		{ "p:c:malloc", PROBE_USER, "c", "-", "malloc" },
		{ ":main", PROBE_USER, "", "-", "main" },
		{ "./app:ns::operator new", PROBE_USER, "./app", "-", "ns::operator new" },
		{ "t:sched:sched_waking", PROBE_TRACEPOINT, "-", "sched", "sched_waking" },
		{ "u:jvm:gc__begin", PROBE_USDT, "jvm", "-", "gc__begin" },
		{ "u::hotspot:gc__begin", PROBE_USDT, "", "hotspot", "gc__begin" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		OWNED_SPEC struct probe_spec spec = {};
		struct syntax_error error;

		assert_true(probe_spec__parse(cases[i].text, &spec, &error));
		assert_int_equal(spec.kind, cases[i].kind);
		assert_string_equal(spec.binary ?: "-", cases[i].binary);
		assert_string_equal(spec.group ?: "-", cases[i].group);
		assert_string_equal(spec.pattern, cases[i].pattern);
	}
}

static void conditions_keep_their_operands(void **state)
{
	struct syntax_error error;
	struct where where;

	assert_true(where__parse("a:s16<=-0x10&&$comm != 'it\\'s' && b>10", &where, &error));
	assert_int_equal(where.count, 3);
	assert_int_equal(where.comparisons[0].value.size, 2);
	assert_int_equal(where.comparisons[0].test.number, -16);
	assert_int_equal(where.comparisons[0].test.orders, ORDER_LESS | ORDER_EQUAL);
	assert_string_equal(where.comparisons[1].value.name, "$comm");
	assert_string_equal((const char *)where.comparisons[1].test.text, "it's");
	assert_int_equal(where.comparisons[2].test.number, 10);
}

/* Each case is the good start of a condition, and the rest from its mistake on. */
static void mistakes_have_a_position(void **state)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ "", "3 < arg1" },
		{ "arg1 ", "" },
		{ "arg1 == ", "arg2" },
		{ "arg1 == ", "18446744073709551616" },
		{ "arg1 == ", "-9223372036854775809" },
		{ "arg1 == ", "4k" },
		{ "arg1 == 1 && ", "" },
		{ "arg1 == 1 ", "& 2" },
		{ "file", "->f_flags == 1" },
		{ "comm == ", "\"open" },
		{ "comm < ", "\"a\"" },
		{ "comm == \"a\\", "n\"" },
		{ "comm == \"a\\", "" },
		{ "a<1&&a<1&&a<1&&a<1&&a<1&&a<1&&a<1&&a<1&&", "a<1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct syntax_error error;
		struct where where;
		char text[128];

		snprintf(text, sizeof(text), "%s%s", cases[i][0], cases[i][1]);
		assert_false(where__parse(text, &where, &error));
		assert_string_equal(text + error.position, cases[i][1]);
	}
}

/* The probe is at 4000, and "table" at 5000; "own" is a thread-local. */
static bool find_symbol(const struct usdt_site *site, const char *name, enum symbol_form form,
			uint64_t *ret_value)
{
	*ret_value = form == SYMBOL_ADDRESS ? 5000 : form == SYMBOL_FROM_THREAD ? -32 : 8;
	return strcmp(name, form == SYMBOL_ADDRESS ? "table" : "own") == 0;
}

static struct probe_arguments of_usdt(uint16_t machine, const char *operands)
{
	struct probe_arguments arguments;

	probe_arguments__of_usdt(&arguments, operands,
				 &(struct usdt_site){ machine, 4000, find_symbol, NULL });
	return arguments;
}

static void assert_fetch(const struct probe_argument *argument, struct probe_fetch expected)
{
	assert_null(argument->problem);
	assert_int_equal(argument->fetch.source, expected.source);
	assert_int_equal(argument->fetch.offset, expected.offset);
	assert_int_equal(argument->fetch.displacement, expected.displacement);
	assert_int_equal(argument->fetch.index_offset, expected.index_offset);
	assert_int_equal(argument->fetch.scale, expected.scale);
	assert_int_equal(argument->fetch.size, expected.size);
	assert_int_equal(argument->fetch.is_signed, expected.is_signed);
	assert_int_equal(argument->fetch.is_float, expected.is_float);
	assert_int_equal(argument->fetch.lacks_base, expected.lacks_base);
	assert_int_equal(argument->fetch.is_thread_local, expected.is_thread_local);
	assert_int_equal(argument->fetch.has_narrow_index, expected.has_narrow_index);
	assert_int_equal(argument->fetch.has_signed_index, expected.has_signed_index);
	assert_null(argument->obstacle);
}

#define ASSERT_FETCH(index, source_, size_, ...)                                                   \
	assert_fetch(&arguments.items[index],                                                      \
		     (struct probe_fetch){ .source = (source_), .size = (size_), __VA_ARGS__ })

static void x86_operands(void **state)
{
	struct probe_arguments arguments =
		of_usdt(EM_X86_64, "1@%ah -4@112(%rsp) -4@$-5 8@16+table(%rip) 2@-8(%r15,%rcx,4) "
				   "8@gone(%rip) 8f@%xmm0 16f@(%rax) %rdi");

	assert_int_equal(arguments.count, 9);
	ASSERT_FETCH(0, SOURCE_CONTEXT, 1, .offset = 81);
	ASSERT_FETCH(1, SOURCE_MEMORY, 4, .offset = 152, .displacement = 112, .is_signed = true);
	ASSERT_FETCH(2, SOURCE_CONSTANT, 4, .displacement = -5, .is_signed = true);
	ASSERT_FETCH(3, SOURCE_MEMORY, 8, .offset = 128, .displacement = 1016);
	ASSERT_FETCH(4, SOURCE_MEMORY, 2, .displacement = -8, .index_offset = 88, .scale = 4);
	for (size_t i = 5; i < 8; i++)
		assert_non_null(arguments.items[i].obstacle);
	ASSERT_FETCH(8, SOURCE_CONTEXT, 8, .offset = 112);
}

static void x86_operands_with_symbols(void **state)
{
	struct probe_arguments arguments = of_usdt(
		EM_X86_64,
		"8@table+4(,%rdi,8) 8@%fs:12+own@tpoff 8@%fs:(%rax) 4@own@dtpoff(%rax,%rbx,4) "
		"8@$16+table 8f@table 8@table@GOTPCREL(%rip) 8@16(%rip)");

	assert_int_equal(arguments.count, 8);
	ASSERT_FETCH(0, SOURCE_MEMORY, 8, .lacks_base = true, .displacement = 5004,
		     .index_offset = 112, .scale = 8);
	ASSERT_FETCH(1, SOURCE_MEMORY, 8, .lacks_base = true, .displacement = -20,
		     .is_thread_local = true);
	ASSERT_FETCH(2, SOURCE_MEMORY, 8, .offset = 80, .is_thread_local = true);
	ASSERT_FETCH(3, SOURCE_MEMORY, 4, .offset = 80, .displacement = 8, .index_offset = 40,
		     .scale = 4);
	ASSERT_FETCH(4, SOURCE_CONSTANT, 8, .displacement = 5016);
	ASSERT_FETCH(5, SOURCE_MEMORY, 8, .lacks_base = true, .displacement = 5000,
		     .is_float = true);
	for (size_t i = 6; i < 8; i++)
		assert_non_null(arguments.items[i].obstacle);
}

static void arm64_operands(void **state)
{
	struct probe_arguments arguments =
		of_usdt(EM_AARCH64, "8@x19 -4@[sp, 12] 4@7 1@[x1, x2] 8@x31");

	assert_int_equal(arguments.count, 5);
	ASSERT_FETCH(0, SOURCE_CONTEXT, 8, .offset = 152);
	ASSERT_FETCH(1, SOURCE_MEMORY, 4, .offset = 248, .displacement = 12, .is_signed = true);
	ASSERT_FETCH(2, SOURCE_CONSTANT, 4, .displacement = 7);
	ASSERT_FETCH(3, SOURCE_MEMORY, 1, .offset = 8, .index_offset = 16, .scale = 1);
	assert_non_null(arguments.items[4].obstacle);
}

static void arm64_operands_with_scales_and_symbols(void **state)
{
	struct probe_arguments arguments = of_usdt(
		EM_AARCH64,
		"8@[x1, x2, lsl 3] 4f@[x1, w2, sxtw #2] 1@[x1, w2, uxtw] 8@[x1, #:lo12:table+8] "
		"8@[x1, :tprel_lo12_nc:own] 8@xzr 8f@d0 8f@v1");

	assert_int_equal(arguments.count, 8);
	ASSERT_FETCH(0, SOURCE_MEMORY, 8, .offset = 8, .index_offset = 16, .scale = 8);
	ASSERT_FETCH(1, SOURCE_MEMORY, 4, .offset = 8, .index_offset = 16, .scale = 4,
		     .is_float = true, .has_narrow_index = true, .has_signed_index = true);
	ASSERT_FETCH(2, SOURCE_MEMORY, 1, .offset = 8, .index_offset = 16, .scale = 1,
		     .has_narrow_index = true);
	ASSERT_FETCH(3, SOURCE_MEMORY, 8, .offset = 8, .displacement = 5008 % 4096);
	ASSERT_FETCH(4, SOURCE_MEMORY, 8, .offset = 8, .displacement = 4096 - 32);
	ASSERT_FETCH(5, SOURCE_CONSTANT, 8, .displacement = 0);
	for (size_t i = 6; i < 8; i++)
		assert_non_null(strstr(arguments.items[i].obstacle, "floating-point register"));
}

static void a_system_calls_fields_have_their_declared_types(void **state)
{
	char format[] = "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"
			"\tfield:int __syscall_nr;\toffset:8;\tsize:4;\tsigned:1;\n"
			"\tfield:int dfd;\toffset:16;\tsize:8;\tsigned:0;\n"
			"\tfield:const char * filename;\toffset:24;\tsize:8;\tsigned:0;\n"
			"\tfield:const char * buf;\toffset:32;\tsize:8;\tsigned:0;\n"
			"\tfield:__u8 saddr[4];\toffset:40;\tsize:4;\tsigned:0;\n";
	struct probe_arguments arguments;

	probe_arguments__of_format(&arguments, format);
	assert_int_equal(arguments.count, 4);
	ASSERT_FETCH(0, SOURCE_CONTEXT, 4, .offset = 16, .is_signed = true);
	assert_int_equal(arguments.items[1].style, VALUE_TEXT);
	assert_int_equal(arguments.items[2].style, VALUE_HEX);
	assert_non_null(arguments.items[3].problem);
}

static bool matches(const char *pattern, bool is_regex, const char *name)
{
	OWNED_MATCHER struct matcher matcher = {};

	assert_int_equal(matcher__init(&matcher, pattern, is_regex), 0);
	return matcher__test(&matcher, name);
}

static void patterns(void **state)
{
	assert_true(matches("vfs_*", false, "vfs_read"));
	assert_false(matches("vfs_read", false, "vfs_readv"));
	assert_false(matches("vfs_(read|write)", false, "vfs_readv"));
	assert_true(matches("vfs_(read|write)", true, "vfs_readv"));
	assert_false(matches("read|write", true, "vfs_write"));
	assert_true(matches("list::operator[]", false, "list::operator[]"));
	assert_true(matches("main.(*T).Run", false, "main.(*T).Run"));
}

static void short_names_of_libraries(void **state)
{
	assert_true(binary__is_named("/lib/libc.so.6", "c"));
	assert_true(binary__is_named("/lib/libc-2.31.so", "libc"));
	assert_true(binary__is_named("/lib/libjvm.so (deleted)", "jvm"));
	assert_true(binary__is_named("/lib/libssl.so.3.0", "libssl.so.3"));
	assert_false(binary__is_named("/lib/libssl.so.30", "libssl.so.3"));
	assert_false(binary__is_named("/lib/libcrypto.so.3", "c"));
	assert_false(binary__is_named("/lib/libc-client.so.2", "c"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(probes_are_written_as_in_bcc),
		cmocka_unit_test(conditions_keep_their_operands),
		cmocka_unit_test(mistakes_have_a_position),
		cmocka_unit_test(x86_operands),
		cmocka_unit_test(x86_operands_with_symbols),
		cmocka_unit_test(arm64_operands),
		cmocka_unit_test(arm64_operands_with_scales_and_symbols),
		cmocka_unit_test(a_system_calls_fields_have_their_declared_types),
		cmocka_unit_test(patterns),
		cmocka_unit_test(short_names_of_libraries),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
