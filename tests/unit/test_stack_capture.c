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
	assert_int_equal(tally__record(&tally, 0, &key), 20);
	assert_int_equal(key.task.tid, 1);
	/* What was turned away has left nothing behind. */
	assert_int_equal(tally.store.words.count, 1);
	assert_int_equal(tally.parties.count, 2);
	assert_int_equal(tally.overflow.records, 40);
	tally__done(&tally);
}

static void stacks_and_keys_come_back_as_they_were(void **state)
{
	struct raw_stack_buffer given = { .stack = { STACK_IS_TRUNCATED, 0, UINT64_MAX, 300 } },
				back;
	struct tally_key key = { { NULL, NULL, 1, 2, "task" }, { NULL, NULL, 3, 4, "peer" }, 5, 6 };
	struct tally_key found;
	struct tally tally;

	tally__init(&tally, 100, 100);
	/* Enough distinct words for numbers of three bytes. */
	for (uint64_t round = 0; round < 20; round++) {
		given.stack.count = 0;
		for (uint64_t i = 0; i < MAX_STACK_WORDS; i++)
			raw_stack__push(&given.stack, ~(round * 1000 + i));
		key.peer.user = key.task.kernel;
		key.task.kernel = key.peer.kernel = key.task.user;
		key.task.user = tally__intern(&tally, &given.stack);
		stack_store__unpack(&tally.store, key.task.user, &back);
		assert_memory_equal(back.bytes, given.bytes, sizeof(given.bytes));
		tally__add(&tally, &key, 7 + round);
		assert_int_equal(tally__record(&tally, round, &found), 7 + round);
		assert_memory_equal(&found, &key, sizeof(key));
	}
	tally__done(&tally);
}

static void add_ten(void *carried, struct raw_stack *stack)
{
	++*(int *)carried;
	stack->words[0] += 10;
}

static void define(struct tally *tally, uint64_t id)
{
	struct raw_stack_buffer buffer = {};

	raw_stack__push(&buffer.stack, id);

	const struct stored_stack *kept = tally__intern(tally, &buffer.stack);

	assert_non_null(kept);
	stack_store__define(&tally->store, id, kept);
}

static void eviction_keeps_what_is_held_or_new(void **state)
{
	struct tally tally;
	struct stack_store *store = &tally.store;
	const struct stored_stack *found;
	struct raw_stack_buffer unpacked;
	int carried = 0;

	tally__init(&tally, 3, 1);
	define(&tally, 1);
	for (uint64_t id = 100; id < 200; id += 2) {
		define(&tally, id);
		store->epoch++;
		stack_store__hold(store, 1);
		stack_store__evict_ids(store);
		tally__evict_stacks(&tally, add_ten, &carried);
		assert_false(stack_store__find(store, id, &found));
		assert_int_equal(store->stacks.count, 1);
	}
	assert_true(stack_store__find(store, 1, &found));
	stack_store__unpack(store, found, &unpacked);
	assert_int_equal(store->words.count, 1);
	assert_int_equal(unpacked.stack.words[0], 1 + 10 * 50);
	assert_int_equal(carried, 50);

	store->epoch++;
	define(&tally, 2);
	stack_store__evict_ids(store);
	assert_false(stack_store__find(store, 1, &found));
	assert_true(stack_store__find(store, 2, &found));
	tally__done(&tally);
}

static void ids_have_a_bound(void **state)
{
	struct stack_store store;
	const struct stored_stack *found;

	stack_store__init(&store, 2);
	for (uint64_t id = 1; id <= 3; id++)
		stack_store__define(&store, id, NULL);
	assert_true(stack_store__find(&store, 2, &found));
	assert_false(stack_store__find(&store, 3, &found));
	stack_store__done(&store);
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
		cmocka_unit_test(stacks_and_keys_come_back_as_they_were),
		cmocka_unit_test(eviction_keeps_what_is_held_or_new),
		cmocka_unit_test(ids_have_a_bound),
		cmocka_unit_test(cpu_lists_may_have_gaps),
	};

	return cmocka_run_group_tests(tests, scratch__enter, scratch__leave);
}
