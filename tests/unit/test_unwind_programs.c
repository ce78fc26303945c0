/* Whole programs, unwound at every instruction from the first one of the loader to the exit. */
#include "bpf/abi/unwind/arch.h"
#include "tests/unit/stepper.h"
#include "tests/unit/unit.h"

/* With no CFI, the few instructions that move sp to a register's value cannot be followed. */
#define MAX_TRUNCATED_WITHOUT_CFI 16

static void tour(char *program, size_t max_truncated)
{
	char *const argv[] = { program, NULL };
	struct stepper_result result;

	if (!ARCH_X86_64)
		skip_because("on arm64, single steps never get through an exclusive store");
	if (!stepper__run(argv, &result))
		skip_because("ptrace is not allowed here");
	assert_int_equal(result.status, 0);
	assert_true(result.steps > 5000);
	assert_true(result.signal_frames > 20);
	assert_int_equal(result.wrong, 0);
	assert_in_range(result.truncated, 0, max_truncated);
}

static void glibc_with_lazy_binding(void **state)
{
	tour(BUILD_DIR "/workloads/unwind_tour", 0);
}

static void static_glibc_with_debug_frame(void **state)
{
	tour(BUILD_DIR "/workloads/unwind_tour_debug_frame", 0);
}

static void musl(void **state)
{
	tour(BUILD_DIR "/workloads/unwind_tour_musl", MAX_TRUNCATED_WITHOUT_CFI);
}

static void static_stripped_musl_with_no_cfi(void **state)
{
	tour(BUILD_DIR "/workloads/unwind_tour_musl_static", MAX_TRUNCATED_WITHOUT_CFI);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(glibc_with_lazy_binding),
		cmocka_unit_test(static_glibc_with_debug_frame),
		cmocka_unit_test(musl),
		cmocka_unit_test(static_stripped_musl_with_no_cfi),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
