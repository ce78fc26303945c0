#include <elf.h>
#include <string.h>

#include "libtrace/probe/code/go_entry.h"
#include "tests/unit/unit.h"

#define X86(bytes) find(EM_X86_64, bytes, sizeof(bytes) - 1)
#define ARM64(...)                                                                                 \
	find(EM_AARCH64, (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))

static size_t find(uint16_t machine, const void *start, size_t size)
{
	uint8_t code[GO_ENTRY_BYTES] = {};

	memcpy(code, start, size);
	return go_entry__find(machine, code);
}

static void x86_stack_checks_of_each_size(void **state)
{
	assert_int_equal(X86("\x49\x3b\x66\x10\x76\x27"), 6);
	assert_int_equal(X86("\x4c\x8d\x64\x24\xf8\x4d\x3b\x66\x10\x76\x27"), 11);
	assert_int_equal(X86("\x4c\x8d\xa4\x24\x48\xfd\xff\xff\x4d\x3b\x66\x10\x0f\x86\x95"), 18);
	assert_int_equal(X86("\x49\x89\xe4\x49\x81\xec\x18\x3e\0\0\x0f\x82\x8d\0\0\0"
			     "\x4d\x3b\x66\x10\x0f\x86\x83"),
			 26);
	assert_int_equal(X86("\x64\x4c\x8b\x34\x25\xf8\xff\xff\xff\x49\x3b\x66\x10\x76\x27"), 15);
}

static void other_x86_code_is_probed_at_its_start(void **state)
{
	assert_int_equal(X86("\x48\x0f\xaf\xc3"), 0);
	assert_int_equal(X86("\x49\x3b\x66\x10\x74\x27"), 0);
	assert_int_equal(X86("\x64\x4c\x8b\x34\x25\xf8\xff\xff\xff\xc3"), 0);
}

static void arm64_stack_checks_and_constants(void **state)
{
	assert_int_equal(ARM64(0xf9400b90, 0xeb3063ff, 0x54000209, 0xf81e0ffe), 12);
	/* A large frame, whose size is then put in x27 again. */
	assert_int_equal(ARM64(0xf9400b90, 0xd287c41b, 0xeb3b63f1, 0x540004c3, 0xeb10023f,
			       0x54000489, 0xd287d41b, 0xcb3b63f4),
			 28);
	/* A leaf that starts by loading a global. */
	assert_int_equal(ARM64(0x9000057b, 0x9105037b, 0xf9400362), 8);
}

static void other_arm64_code_is_probed_at_its_start(void **state)
{
	assert_int_equal(ARM64(0xf9400b90, 0xd65f03c0), 0);
	assert_int_equal(ARM64(0xf90003fb), 0); /* str x27, [sp] */
	assert_int_equal(ARM64(0x90000560), 0); /* adrp x0 */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_stack_checks_of_each_size),
		cmocka_unit_test(other_x86_code_is_probed_at_its_start),
		cmocka_unit_test(arm64_stack_checks_and_constants),
		cmocka_unit_test(other_arm64_code_is_probed_at_its_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
