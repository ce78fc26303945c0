#include "bpf/abi/stacks/stacks.h"
#include "libtrace/base/clock.h"
#include "libtrace/stacks/module_numbers.h"
#include "tests/unit/unit.h"

static char files[2];
#define OLD ((struct module *)&files[0])
#define NEW ((struct module *)&files[1])

static void count_freed(void *count, uint32_t number)
{
	++*(int *)count;
}

static int end_round(struct module_numbers *numbers, uint64_t second)
{
	int freed = 0;

	module_numbers__begin_round(numbers, second * NSEC_PER_SEC);
	module_numbers__free_withdrawn(numbers, count_freed, &freed);
	return freed;
}

static void a_file_rests_as_long_as_it_served(void **state)
{
	struct module_numbers numbers;
	bool is_new;

	module_numbers__init(&numbers, NULL, 0);

	uint32_t old = module_numbers__take(&numbers, OLD, true, 0, &is_new);

	module_numbers__use(&numbers, old, 100 * NSEC_PER_SEC);
	module_numbers__take(&numbers, NEW, true, 100 * NSEC_PER_SEC, &is_new);
	assert_int_equal(end_round(&numbers, 101), 0);
	assert_int_equal(end_round(&numbers, 199), 1);
	assert_false(module_numbers__has(&numbers, NEW));
	assert_int_equal(end_round(&numbers, 201), 0);
	assert_ptr_equal(module_numbers__find(&numbers, old), OLD);
	assert_int_equal(end_round(&numbers, 202), 1);
	assert_null(module_numbers__find(&numbers, old));
	module_numbers__done(&numbers);
}

static void a_late_stack_brings_a_number_back(void **state)
{
	struct module_numbers numbers;
	int freed = 0;
	bool is_new;

	module_numbers__init(&numbers, NULL, 0);

	uint32_t old = module_numbers__take(&numbers, OLD, true, 0, &is_new);

	module_numbers__begin_round(&numbers, 1);
	module_numbers__begin_round(&numbers, 2);
	assert_true(module_numbers__is_withdrawn(&numbers, old));
	module_numbers__use(&numbers, old, 3);
	module_numbers__free_withdrawn(&numbers, count_freed, &freed);
	assert_int_equal(freed, 0);
	module_numbers__done(&numbers);
}

static void numbers_wrap_around_those_in_use(void **state)
{
	struct module_numbers numbers;
	bool is_new;

	module_numbers__init(&numbers, NULL, 0);
	assert_int_equal(module_numbers__take(&numbers, OLD, true, 0, &is_new), MODULE_FIRST_FILE);
	numbers.last = MAX_MODULES - 2;
	assert_int_equal(module_numbers__take(&numbers, NEW, false, 0, &is_new), MAX_MODULES - 1);
	assert_int_equal(module_numbers__take(&numbers, NEW, true, 0, &is_new),
			 MODULE_FIRST_FILE + 1);
	assert_true(is_new);
	assert_int_equal(module_numbers__take(&numbers, OLD, true, 0, &is_new), MODULE_FIRST_FILE);
	assert_false(is_new);
	module_numbers__done(&numbers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_rests_as_long_as_it_served),
		cmocka_unit_test(a_late_stack_brings_a_number_back),
		cmocka_unit_test(numbers_wrap_around_those_in_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
