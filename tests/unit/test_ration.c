/* Which slow spans are explained in a storm. */
#include "tests/unit/unit.h"

#include "libtrace/base/clock.h"
#include "libtrace/path/ration.h"

static void the_worst_is_kept_and_the_sample_has_no_bias(void **state)
{
	struct ration ration = {};
	uint64_t by_tid[3] = {};

	/* Nine short spans have as much time as one long one. */
	for (int round = 0; round < 4000; round++) {
		struct pick picks[2];

		for (int i = 0; i < 11; i++) {
			uint32_t tid = i == round % 11 ? 2 : i == (round + 5) % 11;

			ration__put_by(&ration, &(struct trigger){
							.end_ns = (uint64_t[]){ 10, 90, 500 }[tid],
							.tid = tid });
		}
		assert_int_equal(ration__take(&ration, picks), 2);
		assert_int_equal(picks[0].trigger.tid, 2);
		assert_int_equal(picks[0].count + picks[1].count, 11);
		assert_int_equal(picks[0].ns + picks[1].ns, 680);
		by_tid[picks[1].trigger.tid] += picks[1].ns;
	}
	assert_in_range(by_tid[0], 4000 * 85, 4000 * 95);
	assert_in_range(by_tid[1], 4000 * 85, 4000 * 95);
}

static int explained_in_a_minute(uint64_t cpu_ns)
{
	struct ration ration = {};
	int count = 0;

	for (uint64_t ns = 0; ns < 60 * NSEC_PER_SEC; ns += NSEC_PER_MSEC) {
		if (ration__allows(&ration, ns)) {
			ration__charge(&ration, cpu_ns, cpu_ns, ns);
			count++;
		}
	}
	return count;
}

static void both_the_rate_and_the_cpu_time_are_bounded(void **state)
{
	assert_int_equal(explained_in_a_minute(1000), 200 + 600);
	assert_int_equal(explained_in_a_minute(50 * NSEC_PER_MSEC), 20 + 60);
	assert_int_equal(explained_in_a_minute(NSEC_PER_SEC), 1 + 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_worst_is_kept_and_the_sample_has_no_bias),
		cmocka_unit_test(both_the_rate_and_the_cpu_time_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
