/* Which function, and which offset, each address of a kernel stack stands for. */
#include "libtrace/stacks/naming.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define TEXT 0xffffffff81000000

enum {
	LEAF = 0x010,
	X86_ENTRY = 0x110,
	ARM64_ENTRY = 0x210,
	ARM64_HANDLER = 0x310,
	BARE = 0x500,
	PADDED = 0x600,
};

static const char fixture[] = "ffffffff81000000 T leaf\n"
			      "ffffffff81000100 T asm_sysvec_apic_timer_interrupt\n"
			      "ffffffff81000200 T el1h_64_irq\n"
			      "ffffffff81000300 T el1h_64_irq_handler\n"
			      "ffffffff81000400 T ends_with_a_call\n"
			      "ffffffff81000500 t bare\n"
			      "ffffffff810005f0 T __pfx_padded\n"
			      "ffffffff81000600 T padded\n"
			      "ffffffff81000700 T _etext\n";

static void expect_above(uint64_t callee, uint64_t address, const char *name, uint64_t offset)
{
	struct raw_stack_buffer raw = { .stack.flags = STACK_IS_KERNEL };
	struct stack_store store;

	scratch__write("kallsyms", "w", fixture);
	stack_store__init(&store, 1);
	raw_stack__push(&raw.stack, TEXT + callee);
	raw_stack__push(&raw.stack, TEXT + address);

	OWNED(kernel_symbols) *symbols = kernel_symbols__new(scratch__path("kallsyms"));
	struct naming *naming = naming__new(&store, NULL, symbols, NULL);
	const struct stack *stack =
		naming__stack(naming, stack_store__intern(&store, &raw.stack, NULL, NULL));

	assert_int_equal(stack->count, 2);
	assert_string_equal(stack->frames[1]->name, name);
	assert_int_equal(stack->frames[1]->offset, offset);
	assert_int_equal(stack->frames[1]->address, TEXT + address);
	naming__free(naming);
	stack_store__done(&store);
}

static void an_interrupted_instruction_belongs_to_its_own_function(void **state)
{
	expect_above(X86_ENTRY, BARE, "bare", 0);
	expect_above(X86_ENTRY, PADDED, "padded", 0);
	expect_above(X86_ENTRY, PADDED + 1, "padded", 1);
	expect_above(ARM64_ENTRY, BARE, "bare", 0);
}

static void a_return_address_belongs_to_the_function_that_called(void **state)
{
	expect_above(LEAF, BARE, "ends_with_a_call", 0x100);
	expect_above(ARM64_HANDLER, BARE, "ends_with_a_call", 0x100);
	expect_above(LEAF, PADDED + 5, "padded", 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_interrupted_instruction_belongs_to_its_own_function),
		cmocka_unit_test(a_return_address_belongs_to_the_function_that_called),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}
