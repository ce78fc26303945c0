/* The false callers of a coroutine's first function, as Ruby 3.3 has them on arm64. */
#include "libtrace/runtime/endless_function.h"
#include "tests/unit/named_file.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static uint64_t call_before(uint64_t return_offset)
{
	return word__of_frame(&(struct code_mapping){ .module = MODULE_FIRST_FILE },
			      return_offset - 1, true);
}

/* How many words are left of a leaf, a frame, its caller and a stray one; each with its address. */
static uint32_t count_kept(struct module *module, uint64_t function, uint64_t return_offset)
{
	const uint64_t address = word__of_address(0x1000);
	uint64_t words[] = { address, call_before(1),
			     address, call_before(function + 2),
			     address, call_before(return_offset),
			     4 };
	struct stack_words stack = { words, ARRAY_SIZE(words), false };

	endless_function__drop_callers(module, MODULE_FIRST_FILE, &stack);
	assert_int_equal(stack.truncated, stack.count < ARRAY_SIZE(words));
	return stack.count;
}

static void only_an_endless_function_that_returns_to_its_start_loses_callers(void **state)
{
	scratch__write("fiber.c", "w",
		       "void run(void); int main(void) { run(); return 0; }"
		       "void entry(void) { for (;;) run(); } void run(void) {}");
	scratch__shell("gcc -o fiber fiber.c");

	static const struct symbol_options options;
	OWNED(modules) *modules = modules__new(&options);
	struct module *module = named_file__open(modules, "fiber");
	uint64_t endless = named_file__offset("fiber", "entry");
	uint64_t ordinary = named_file__offset("fiber", "main");

	assert_int_equal(count_kept(module, endless, endless), 4);
	assert_int_equal(count_kept(module, endless, ordinary + 8), 7);
	assert_int_equal(count_kept(module, ordinary, ordinary), 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_an_endless_function_that_returns_to_its_start_loses_callers),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}
