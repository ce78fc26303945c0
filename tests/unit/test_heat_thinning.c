/* A heat map that a tool feeds for days. */
#include "libtrace/base/clock.h"
#include "libtrace/hist/heat_map.h"
#include "tests/unit/unit.h"

#define SECONDS 100000

static void add_second(struct heat_map *map, uint64_t second, const char *disk)
{
	struct snapshot snapshot = { .tool = "biolatency",
				     .host = "a",
				     .start_ns = (1700000000 + second) * NSEC_PER_SEC,
				     .end_ns = (1700000001 + second) * NSEC_PER_SEC,
				     .group = LABELS({ .name = "disk", .value = disk }) };

	hist__record(&snapshot.hist, 1000);
	heat_map__add(map, &snapshot);
	hist__done(&snapshot.hist);
}

static void entries_stay_few_and_rates_stay_exact(void **state)
{
	OWNED(heat_map) *map = heat_map__new(NULL);

	for (uint64_t second = 0; second < SECONDS; second++) {
		add_second(map, second, "steady");
		if (second % 10 == 0)
			add_second(map, second, "tenth");
		heat_map__thin(map);
		assert_in_range(map->entries.count, 1, 20000);
	}
	assert_int_equal(heat_map__finish(map, 540), 0);
	assert_int_equal(map->panels.count, 2);
	assert_int_equal(map->panels.items[0].total.count, SECONDS);
	assert_int_equal(map->panels.items[1].total.count, SECONDS / 10);
	assert_in_range(map->panels.items[0].columns.count, 450, 600);
	VEC_FOR_EACH(&map->panels.items[0].columns, column)
		assert_int_equal(column->hist.count * NSEC_PER_SEC, column->observed_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		entries_stay_few_and_rates_stay_exact) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
