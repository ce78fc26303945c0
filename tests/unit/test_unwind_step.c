/* The step function on crafted stacks. */
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "bpf/abi/unwind/arch.h"
#include "tests/unit/unit.h"

#define STACK 0x7f0000001000ULL
#define PC 0x401000ULL
#define CALLER 0x402345ULL
#define OTHER_REGISTER 11

static __u64 stack[1024];
static int reads;

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	reads++;
	if (address - STACK >= sizeof(stack) || address % 8)
		return false;
	*word = stack[(address - STACK) / 8];
	return true;
}

#include "bpf/abi/unwind/unwind_step.h"

static const struct unwind_rule by_frame_pointer;

static struct unwind_state start(__u64 fp)
{
	struct user_regs regs = { .sp = STACK };
	struct unwind_state state;

	memset(stack, 0, sizeof(stack));
	reads = 0;
	unwind_state__start(&state, &regs);
	state.pc = PC;
	state.after_call = false;
	state.fp.word = fp;
	return state;
}

static struct unwind_rule offset_from(__u8 reg, __s32 offset)
{
	return (struct unwind_rule){ .kind = UNWIND_KIND_OFFSET,
				     .cfa_register = reg,
				     .cfa_offset = offset,
				     .ra_place = UNWIND_PLACE_CFA,
				     .ra_offset = -8 };
}

static void assert_step(struct unwind_state *state, struct unwind_rule rule, __u64 pc, __u64 sp)
{
	assert_int_equal(unwind_step(state, &rule, NULL), UNWIND_MORE);
	assert_int_equal(state->pc, pc);
	assert_int_equal(state->sp, sp);
}

static void assert_ends(struct unwind_state state, struct unwind_rule rule, enum unwind_result how)
{
	struct unwind_state before = state;

	assert_int_equal(unwind_step(&state, &rule, NULL), how);
	assert_memory_equal(&state, &before, sizeof(state));
}

static void saved_registers_are_read_only_when_needed(void **unused)
{
	struct unwind_state state = start(1);
	struct unwind_rule saves = offset_from(ARCH_REG_SP, 32);

	saves.fp_place = saves.bx_place = UNWIND_PLACE_CFA;
	saves.fp_offset = -16;
	saves.bx_offset = -24;
	stack[1] = STACK + 160;
	stack[2] = STACK + 64;
	stack[3] = CALLER;
	stack[9] = CALLER + 1;
	stack[23] = CALLER + 2;

	assert_int_equal(unwind_state__code_address(&state), PC);
	assert_step(&state, saves, CALLER, STACK + 32);
	assert_int_equal(reads, 1);
	assert_int_equal(unwind_state__code_address(&state), CALLER - 1);

	unwind_state__settle(&state, NULL);
	stack[1] = stack[2] = 0;
	assert_step(&state, offset_from(ARCH_REG_FP, 16), CALLER + 1, STACK + 80);
	assert_step(&state, offset_from(ARCH_REG_BX, 32), CALLER + 2, STACK + 192);
}

static void frame_pointers_must_lead_up_and_never_mark_the_root(void **unused)
{
	struct unwind_state state = start(STACK + 16);

	stack[1] = stack[3] = CALLER;
	assert_step(&state, by_frame_pointer, CALLER, STACK + 32);
	assert_ends(state, by_frame_pointer, UNWIND_STUCK); /* zero */
	stack[2] = STACK;
	assert_ends(state, by_frame_pointer, UNWIND_STUCK); /* down */
	stack[2] = STACK + 36;
	assert_ends(state, by_frame_pointer, UNWIND_STUCK); /* misaligned */
	stack[2] = STACK + sizeof(stack);
	assert_ends(state, by_frame_pointer, UNWIND_STUCK); /* unreadable */
}

static void only_a_rule_marks_the_root(void **unused)
{
	struct unwind_state state = start(STACK);

	assert_ends(state, offset_from(ARCH_REG_SP, 16), UNWIND_STUCK); /* returns to zero */
	stack[1] = CALLER;
	assert_ends(state, (struct unwind_rule){ .kind = UNWIND_KIND_DEAD_END }, UNWIND_STUCK);
	assert_ends(state, (struct unwind_rule){ .kind = UNWIND_KIND_ROOT }, UNWIND_ROOT);
}

static void plt_slots_push_half_way(void **unused)
{
	struct unwind_rule rule = offset_from(ARCH_REG_SP, 8);

	rule.kind = UNWIND_KIND_PLT;
	rule.plt_threshold = 11;
	for (__u64 byte = 10; byte <= 11; byte++) {
		struct unwind_state state = start(0);

		state.pc += byte;
		stack[byte - 10] = CALLER;
		assert_step(&state, rule, CALLER, STACK + 8 * (byte - 9));
	}
}

static void cfa_is_loaded_through_an_index(void **unused)
{
	struct unwind_state state = start(0);
	struct unwind_rule rule = offset_from(ARCH_REG_SP, 8);

	rule.kind = UNWIND_KIND_LOAD;
	rule.index_register = OTHER_REGISTER;
	rule.index_scale = 8;
	rule.cfa_addend = 8;
	state.registers[OTHER_REGISTER] = 4;
	stack[5] = STACK + 80;
	stack[10] = CALLER;
	assert_step(&state, rule, CALLER, STACK + 88);
}

static void scratch_registers_outlive_only_frameless_callees(void **unused)
{
	struct unwind_state state = start(0), framed;
	struct unwind_rule leaf = offset_from(ARCH_REG_SP, ARCH_CALL_SIZE);

	leaf.ra_offset = -ARCH_CALL_SIZE;
	state.registers[OTHER_REGISTER] = STACK + 80;
	stack[0] = stack[1] = CALLER;
	stack[10] = CALLER + 1;
	framed = state;

	assert_step(&state, leaf, CALLER, STACK + ARCH_CALL_SIZE);
	assert_step(&state, offset_from(OTHER_REGISTER, 8), CALLER + 1, STACK + 88);
	assert_step(&framed, offset_from(ARCH_REG_SP, 16), CALLER, STACK + 16);
	assert_ends(framed, offset_from(OTHER_REGISTER, 8), UNWIND_STUCK);
}

static void return_address_in_a_register(void **unused)
{
	struct unwind_state state = start(0);
	struct unwind_rule rule = offset_from(ARCH_REG_SP, 0);

	rule.ra_place = UNWIND_PLACE_REGISTER;
	rule.ra_offset = ARCH_ARM64 ? ARCH_REG_RA : OTHER_REGISTER;
	state.registers[rule.ra_offset] = CALLER | ~ARCH_CODE_MASK;
	assert_step(&state, rule, CALLER, STACK);
	assert_ends(state, rule, UNWIND_STUCK);
}

static void clone_is_the_root_in_the_child_alone(void **unused)
{
	struct unwind_state state = start(0);
	struct unwind_rule rule = offset_from(ARCH_REG_SP, 8);

	rule.kind = UNWIND_KIND_CLONE;
	stack[0] = CALLER;
	assert_ends(state, rule, UNWIND_ROOT);
	state.registers[ARCH_REG_RESULT] = 1234;
	assert_step(&state, rule, CALLER, STACK + 8);
	state.registers[ARCH_REG_RESULT] = 0;
	assert_ends(state, rule, UNWIND_STUCK);
}

/* The layout comes from libc's headers, which makes them the oracle. */
static void signal_frame_leads_to_a_lower_stack(void **unused)
{
	struct unwind_state state = start(0);
	ucontext_t context = { 0 };

	state.sp = STACK + 256;
#if ARCH_X86_64
	context.uc_mcontext.gregs[REG_RIP] = CALLER;
	context.uc_mcontext.gregs[REG_RSP] = STACK;
	context.uc_mcontext.gregs[REG_RBP] = STACK + 64;
	context.uc_mcontext.gregs[REG_R11] = STACK + 32;
	memcpy(&stack[32], &context, sizeof(context));
#else
	context.uc_mcontext.pc = CALLER;
	context.uc_mcontext.sp = STACK;
	context.uc_mcontext.regs[ARCH_REG_FP] = STACK + 64;
	context.uc_mcontext.regs[OTHER_REGISTER] = STACK + 32;
	memcpy(&stack[32 + sizeof(siginfo_t) / 8], &context, sizeof(context));
#endif
	stack[4] = CALLER + 1;
	stack[9] = CALLER + 2;

	assert_step(&state, (struct unwind_rule){ .kind = UNWIND_KIND_SIGNAL }, CALLER, STACK);
	assert_int_equal(unwind_state__code_address(&state), CALLER);
	assert_step(&state, offset_from(OTHER_REGISTER, 8), CALLER + 1, STACK + 40);
	assert_step(&state, by_frame_pointer, CALLER + 2, STACK + 80);
}

#if ARCH_X86_64
static void pc_after_a_system_call_belongs_to_it(void **unused)
{
	struct user_regs regs = { .ip = PC, .cx = PC, .orig_ax = 15 };
	struct unwind_state state;

	unwind_state__start(&state, &regs);
	assert_int_equal(unwind_state__code_address(&state), PC - 1);

	regs.cx = 0; /* as exec leaves it */
	unwind_state__start(&state, &regs);
	assert_int_equal(unwind_state__code_address(&state), PC);
}
#else
static void frame_record_recovers_sp(void **unused)
{
	struct unwind_state state = start(STACK);
	struct unwind_rule rule = offset_from(ARCH_REG_SP, 48);

	stack[0] = STACK + 64;
	stack[1] = CALLER;
	stack[9] = CALLER + 1;
	assert_step(&state, by_frame_pointer, CALLER, STACK + 16);
	assert_ends(state, rule, UNWIND_STUCK);

	rule.fp_place = UNWIND_PLACE_CFA;
	rule.fp_offset = -48;
	rule.ra_offset = -40;
	assert_step(&state, rule, CALLER + 1, STACK + 112);
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(saved_registers_are_read_only_when_needed),
		cmocka_unit_test(frame_pointers_must_lead_up_and_never_mark_the_root),
		cmocka_unit_test(only_a_rule_marks_the_root),
		cmocka_unit_test(plt_slots_push_half_way),
		cmocka_unit_test(cfa_is_loaded_through_an_index),
		cmocka_unit_test(scratch_registers_outlive_only_frameless_callees),
		cmocka_unit_test(return_address_in_a_register),
		cmocka_unit_test(clone_is_the_root_in_the_child_alone),
		cmocka_unit_test(signal_frame_leads_to_a_lower_stack),
#if ARCH_X86_64
		cmocka_unit_test(pc_after_a_system_call_belongs_to_it),
#else
		cmocka_unit_test(frame_record_recovers_sp),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
