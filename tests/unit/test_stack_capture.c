#include "libtrace/stacks/scheduler_frames.h"
#include "libtrace/stacks/tally.h"
#include "libtrace/sys/cpus.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define SCHEDULE_CORE 0xffffffff81000100
#define SCHEDULE 0xffffffff81000200
#define PREEMPT 0xffffffff81000300
#define MUTEX_LOCK 0xffffffff81000400
#define SLOW_PATH 0xffffffff81000500
#define CALLER 0xffffffff81000600
#define INSIDE 0x20

static const char kallsyms[] = "ffffffff81000000 T _stext\n"
			       "ffffffff81000100 t __schedule\n"
			       "ffffffff81000200 T schedule\n"
			       "ffffffff81000300 T preempt_schedule\n"
			       "ffffffff81000400 t __mutex_lock\n"
			       "ffffffff81000500 t __mutex_lock_slowpath\n"
			       "ffffffff81000600 T pipe_read\n"
			       "ffffffff81000700 T _etext\n";

static void expect_frames(const struct swept_call *calls, size_t count, const uint64_t *functions)
{
	scratch__write("kallsyms", "w", kallsyms);

	OWNED(kernel_symbols) *symbols = kernel_symbols__new(scratch__path("kallsyms"));
	struct raw_stack_buffer buffer = {};
	size_t i = 0;

	scheduler_frames__add(symbols, calls, count, CALLER + INSIDE, &buffer.stack);
	for (; functions[i]; i++)
		assert_int_equal(buffer.stack.words[i], functions[i] + INSIDE);
	assert_int_equal(buffer.stack.count, i);
}

static void a_stale_return_address_is_passed_over(void **state)
{
	const struct swept_call calls[] = {
		{ SCHEDULE_CORE + INSIDE, 0 },	      { PREEMPT + INSIDE, SCHEDULE_CORE },
		{ SCHEDULE + INSIDE, SCHEDULE_CORE }, { MUTEX_LOCK + INSIDE, SCHEDULE },
		{ CALLER + INSIDE, MUTEX_LOCK },
	};

	expect_frames(calls, ARRAY_SIZE(calls),
		      (const uint64_t[]){ SCHEDULE_CORE, SCHEDULE, MUTEX_LOCK, 0 });
}

static void a_tail_call_may_break_the_chain_once(void **state)
{
	const struct swept_call calls[] = {
		{ SCHEDULE_CORE + INSIDE, 0 },
		{ SCHEDULE + INSIDE, SCHEDULE_CORE },
		{ MUTEX_LOCK + INSIDE, SCHEDULE },
		{ CALLER + INSIDE, SLOW_PATH },
	};

	expect_frames(calls, ARRAY_SIZE(calls),
		      (const uint64_t[]){ SCHEDULE_CORE, SCHEDULE, MUTEX_LOCK, 0 });
	/* Cut short of the kernel's own first frame, they prove nothing. */
	expect_frames(calls, ARRAY_SIZE(calls) - 1, (const uint64_t[]){ 0 });
}

static void a_full_tally_keeps_what_it_has(void **state)
{
	struct raw_stack_buffer first = {}, second = {};
	struct tally_key key = {};
	struct tally tally;

	raw_stack__push(&first.stack, 1);
	raw_stack__push(&second.stack, 2);
	tally__init(&tally, 1, 1);
	key.task.user = tally__intern(&tally, &first.stack);
	assert_null(tally__intern(&tally, &second.stack));
	assert_ptr_equal(tally__intern(&tally, &first.stack), key.task.user);

	for (int round = 0; round < 2; round++) {
		for (key.task.tid = 1; key.task.tid <= 3; key.task.tid++)
			tally__add(&tally, &key, 10);
	}
	assert_int_equal(*(uint64_t *)table__value(&tally.records, 0), 20);
	assert_int_equal(tally.overflow.records, 40);
	tally__done(&tally);
}

static void cpu_lists_may_have_gaps(void **state)
{
	scratch__write("gaps", "w", "0-3,8-11\n");
	scratch__write("many", "w", "0-511\n");
	scratch__write("one", "w", "0\n");
	assert_int_equal(cpus__limit("gaps"), 12);
	assert_int_equal(cpus__limit("many"), 512);
	assert_int_equal(cpus__limit("one"), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stale_return_address_is_passed_over),
		cmocka_unit_test(a_tail_call_may_break_the_chain_once),
		cmocka_unit_test(a_full_tally_keeps_what_it_has),
		cmocka_unit_test(cpu_lists_may_have_gaps),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}
