/* From the threads' running totals to each window's rows, and the advice on them. */
#include <string.h>

#include "libtrace/sched/ledger.h"
#include "libtrace/sched/state_advice.h"
#include "tests/unit/unit.h"

#define OWNED_LEDGER __attribute__((cleanup(ledger__done)))
#define READ(ledger, tid_, ...)                                                                    \
	ledger__add(ledger, &(struct thread_reading){                                              \
				    .kernel_tid = (tid_), .tgid = 7, .tid = (tid_), __VA_ARGS__ })

static struct state_row only_row(struct ledger *ledger, uint64_t end_ns)
{
	OWNED_VEC struct state_rows rows = {};

	ledger__close(ledger, end_ns, &rows);
	assert_int_equal(rows.count, 1);
	return rows.count ? rows.items[0] : (struct state_row){};
}

static void late_readings_are_cut_at_the_edges(void **state)
{
	OWNED_LEDGER struct ledger ledger = {};

	READ(&ledger, 7, .first_ns = 50, .at_ns = 110, .current = STATE_IO,
	     .states_ns[STATE_IO] = 60);
	ledger__close(&ledger, 100, &(struct state_rows){});
	READ(&ledger, 7, .first_ns = 50, .at_ns = 230, .current = STATE_LOCK,
	     .states_ns = { [STATE_IO] = 90, [STATE_LOCK] = 90 });

	struct state_row row = only_row(&ledger, 200);

	assert_int_equal(row.states_ns[STATE_IO], 40);
	assert_int_equal(row.states_ns[STATE_LOCK], 60);
}

static void a_total_that_steps_back_leaves_the_sum_whole(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 100 };

	READ(&ledger, 7, .first_ns = 100, .at_ns = 200, .states_ns[STATE_DISK] = 100);
	only_row(&ledger, 200);
	READ(&ledger, 7, .first_ns = 100, .at_ns = 300,
	     .states_ns = { [STATE_DISK] = 90, [STATE_SLEEP] = 110 });

	struct state_row row = only_row(&ledger, 300);

	assert_int_equal(row.states_ns[STATE_SLEEP], 100);
	assert_int_equal(state_row__total_ns(&row), 100);
}

static void an_ended_thread_counts_once(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 100 };
	OWNED_VEC struct state_rows later = {};

	READ(&ledger, 8, .first_ns = 110, .at_ns = 150, .is_last = true, .user_ticks_ns = 1,
	     .kernel_ticks_ns = 3, .states_ns[STATE_ON_CPU] = 40);
	READ(&ledger, 8, .first_ns = 110, .at_ns = 140, .states_ns[STATE_ON_CPU] = 30);

	struct state_row row = only_row(&ledger, 200);

	assert_int_equal(row.states_ns[STATE_USER], 10);
	assert_int_equal(row.states_ns[STATE_KERNEL], 30);
	ledger__close(&ledger, 300, &later);
	assert_int_equal(later.count + ledger.threads.count, 0);
}

static void ended_threads_leave_only_their_sum(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 100 };

	for (uint32_t tid = 1000; tid < 101000; tid++) {
		READ(&ledger, tid, .first_ns = tid, .at_ns = tid + 2, .states_ns[STATE_IO] = 2);
		READ(&ledger, tid, .first_ns = tid, .at_ns = tid + 3, .is_last = true,
		     .states_ns[STATE_IO] = 3);
		ledger__retire(&ledger, tid);
		assert_in_range(ledger.threads.count, 1, 4);
	}

	struct state_row row = only_row(&ledger, 200000);

	assert_int_equal(row.threads, 100000);
	assert_int_equal(row.states_ns[STATE_IO], 300000);
}

static void a_thread_that_is_retired_after_its_report_counts_once(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 100 };

	READ(&ledger, 8, .first_ns = 110, .at_ns = 205, .is_last = true, .current = STATE_IO,
	     .states_ns[STATE_IO] = 95);
	assert_int_equal(only_row(&ledger, 200).states_ns[STATE_IO], 90);
	ledger__retire(&ledger, 250);
	assert_int_equal(ledger.threads.count, 0);
	assert_int_equal(only_row(&ledger, 300).states_ns[STATE_IO], 5);
}

#define WINDOW_NS 1000000
#define LIVE(ledger, tid_, ...)                                                                    \
	READ(ledger, tid_, .first_ns = 1, .at_ns = 1 + WINDOW_NS, __VA_ARGS__)

static void assert_advises(struct ledger *ledger, const char *expected)
{
	OWNED_VEC struct state_rows rows = {};
	struct state_window window = { .end_ns = WINDOW_NS,
				       .grouping = STATES_BY_THREAD,
				       .rows = &rows };
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	ledger->grouping = STATES_BY_THREAD;
	ledger__close(ledger, 1 + WINDOW_NS, &rows);
	states__print_next_step(&window, &(struct target_options){ .comm = "server" }, out);
	fclose(out);
	if (!strstr(text, expected))
		fail_msg("no '%s' in '%s'", expected, text);
}

static void advice_passes_over_parked_threads(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 1 };

	LIVE(&ledger, 8, .states_ns[STATE_LOCK] = WINDOW_NS);
	LIVE(&ledger, 9, .states_ns = { [STATE_ON_CPU] = 100, [STATE_LOCK] = 999900 });
	LIVE(&ledger, 10, .states_ns = { [STATE_ON_CPU] = 300000, [STATE_SLEEP] = 700000 });
	assert_advises(&ledger, "profile --tid 10 10");
}

static void advice_passes_over_a_small_state(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 1 };

	LIVE(&ledger, 8, .states_ns = { [STATE_ON_CPU] = 1000, [STATE_SLEEP] = 999000 });
	assert_advises(&ledger, "Next:\n  offcputime -p 7 10");
}

static void advice_prefers_a_living_thread(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 1 };

	LIVE(&ledger, 8, .is_exiting = true, .states_ns[STATE_ON_CPU] = WINDOW_NS);
	LIVE(&ledger, 9, .states_ns = { [STATE_ON_CPU] = 10000, [STATE_IO] = 990000 });
	assert_advises(&ledger, "offcputime --tid 9 10");
}

static void advice_never_targets_an_ended_thread(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 1 };

	LIVE(&ledger, 8, .is_exiting = true, .states_ns[STATE_ON_CPU] = WINDOW_NS);
	assert_advises(&ledger, "which has exited. Next:\n  profile 10\n");
}

static void a_stopped_target_is_not_asleep(void **state)
{
	OWNED_LEDGER struct ledger ledger = { .window_start_ns = 1 };

	LIVE(&ledger, 8, .states_ns[STATE_STOPPED] = WINDOW_NS);
	assert_advises(&ledger, "'stopped'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(late_readings_are_cut_at_the_edges),
		cmocka_unit_test(a_total_that_steps_back_leaves_the_sum_whole),
		cmocka_unit_test(an_ended_thread_counts_once),
		cmocka_unit_test(ended_threads_leave_only_their_sum),
		cmocka_unit_test(a_thread_that_is_retired_after_its_report_counts_once),
		cmocka_unit_test(advice_passes_over_parked_threads),
		cmocka_unit_test(advice_passes_over_a_small_state),
		cmocka_unit_test(advice_prefers_a_living_thread),
		cmocka_unit_test(advice_never_targets_an_ended_thread),
		cmocka_unit_test(a_stopped_target_is_not_asleep),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
