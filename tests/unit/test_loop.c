#include "libtrace/base/clock.h"
#include "libtrace/sys/loop.h"
#include "tests/unit/unit.h"

#define PERIOD_NS (80 * NSEC_PER_MSEC)

static int count_tick(void *ticks)
{
	++*(int *)ticks;
	return 0;
}

static void ticks_that_are_close_share_a_wakeup(void **state)
{
	struct loop loop = {};
	int near = 0, far = 0;

	loop__every(&loop, PERIOD_NS, count_tick, &near);
	loop__every(&loop, PERIOD_NS, count_tick, &near);
	loop__every(&loop, 1000 * PERIOD_NS, count_tick, &far);
	loop.sources.items[1].due_ns = loop.sources.items[0].due_ns + PERIOD_NS / 10;
	assert_int_equal(loop__turn(&loop, LOOP_NO_DEADLINE), 0);
	assert_int_equal(near, 2);
	assert_int_equal(far, 0);
	loop__done(&loop);
}

static void a_sample_waits_for_no_other_tick(void **state)
{
	struct loop loop = {};
	int ticks = 0;

	loop__sample_every(&loop, PERIOD_NS, count_tick, &ticks);
	loop__every(&loop, PERIOD_NS, count_tick, &ticks);
	loop.sources.items[1].due_ns = loop.sources.items[0].due_ns + PERIOD_NS / 10;
	assert_int_equal(loop__next_wakeup(&loop, LOOP_NO_DEADLINE), loop.sources.items[0].due_ns);
	loop__done(&loop);
}

static void a_deadline_waits_for_no_tick(void **state)
{
	struct loop loop = {};
	int ticks = 0;

	loop__every(&loop, PERIOD_NS, count_tick, &ticks);

	uint64_t deadline_ns = loop.sources.items[0].due_ns - 1;

	assert_int_equal(loop__next_wakeup(&loop, deadline_ns), deadline_ns);
	loop__done(&loop);
}

static void a_resting_tick_comes_once_its_rest_is_cut_short(void **state)
{
	uint64_t rest_end_ns = clock__monotonic_ns() + 1000 * PERIOD_NS;
	uint64_t deadline_ns = clock__monotonic_ns() + PERIOD_NS;
	struct loop loop = {};
	int ticks = 0;

	loop__every_after(&loop, NSEC_PER_MSEC, &rest_end_ns, count_tick, &ticks);
	assert_int_equal(loop__turn(&loop, deadline_ns), 0);
	assert_true(clock__monotonic_ns() >= deadline_ns);
	assert_int_equal(ticks, 0);
	rest_end_ns = 0;
	assert_int_equal(loop__turn(&loop, LOOP_NO_DEADLINE), 0);
	assert_int_equal(ticks, 1);
	loop__done(&loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ticks_that_are_close_share_a_wakeup),
		cmocka_unit_test(a_sample_waits_for_no_other_tick),
		cmocka_unit_test(a_deadline_waits_for_no_tick),
		cmocka_unit_test(a_resting_tick_comes_once_its_rest_is_cut_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
