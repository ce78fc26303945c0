/* How far a compiled Java method's frame is built, from the x86-64 code around an instruction. */
#include <stdbool.h>
#include <string.h>

#include "tests/unit/unit.h"

static bool runtime_read(void *memory, uint64_t address, void *out, size_t size)
{
	memcpy(out, (const char *)memory + address, size);
	return true;
}

#include "bpf/abi/runtime/hotspot_code.h"

#define BANG "\x89\x84\x24\x00\xc0\xfe\xff"  /* mov %eax,-0x14000(%rsp) */
#define SPILL "\x89\x84\x24\x90\x00\x00\x00" /* mov %eax,0x90(%rsp) */
#define PUSH_RBP "\x55"
#define MOV_RSP_RBP "\x48\x8b\xec"
#define SUB_RSP "\x48\x83\xec\x30"
#define POLL "\x41\x85\x02"

#define SHAPE(before, next) shape(before, sizeof(before) - 1, next, sizeof(next) - 1)

static enum hotspot_shape shape(const char *before, size_t before_size, const char *next,
				size_t next_size)
{
	char code[16] = {};

	if (!ARCH_X86_64)
		skip_because("this is x86-64 code");
	memcpy(code + 8 - before_size, before, before_size);
	memcpy(code + 8, next, next_size);
	return hotspot__shape_at(8, code);
}

static void a_prologue_builds_the_frame_in_steps(void **state)
{
	assert_int_equal(SHAPE("", BANG), HOTSPOT_FRAMELESS);
	assert_int_equal(SHAPE(BANG, PUSH_RBP), HOTSPOT_FRAMELESS);
	assert_int_equal(SHAPE(BANG, SUB_RSP), HOTSPOT_FRAMELESS);
	assert_int_equal(SHAPE(PUSH_RBP, MOV_RSP_RBP), HOTSPOT_PUSHED);
	assert_int_equal(SHAPE(PUSH_RBP, SUB_RSP), HOTSPOT_PUSHED);
	assert_int_equal(SHAPE(SUB_RSP, POLL), HOTSPOT_SIZED);
}

static void the_same_opcodes_in_the_body_are_no_prologue(void **state)
{
	assert_int_equal(SHAPE(POLL, SPILL), HOTSPOT_SIZED);
	assert_int_equal(SHAPE(SPILL, PUSH_RBP), HOTSPOT_SIZED);
	assert_int_equal(SHAPE(SPILL, SUB_RSP), HOTSPOT_SIZED);
	assert_int_equal(SHAPE(POLL, MOV_RSP_RBP), HOTSPOT_SIZED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_prologue_builds_the_frame_in_steps),
		cmocka_unit_test(the_same_opcodes_in_the_body_are_no_prologue),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
