/* What memleak makes of a stack's history, and of mappings that are cut and moved. */
#include "libtrace/base/clock.h"
#include "libtrace/leak/census_log.h"
#include "tests/unit/unit.h"

#define STEP_MS 10
#define FOREVER UINT32_MAX

/* One stack's allocation at a moment of the trace. A size of 0 is none. */
struct allocation {
	uint64_t size, life_ms;
};

struct verdict {
	uint64_t bytes;
	double growth;
};

typedef struct allocation program(uint64_t ms);

static struct block_list held_at(program *allocate, uint64_t now_ms)
{
	struct block_list list = {};

	for (uint64_t ms = 0; ms < now_ms; ms += STEP_MS) {
		struct allocation made = allocate(ms);

		if (made.size && ms + made.life_ms >= now_ms)
			VEC_PUSH(&list,
				 (struct held_block){
					 .block = { made.size, ms * NSEC_PER_MSEC, .weight = 1 } });
	}
	return list;
}

static struct verdict judge(program *allocate, uint64_t length_ms)
{
	struct verdict verdict = {};
	struct census_log log;

	census_log__start(&log, 0, 500 * NSEC_PER_MSEC);
	while (log.due_ns < length_ms * NSEC_PER_MSEC) {
		OWNED_VEC struct block_list list = held_at(allocate, log.due_ns / NSEC_PER_MSEC);

		census_log__take_census(&log, &list, log.due_ns);
	}
	log.timeline.now_ns = length_ms * NSEC_PER_MSEC;

	OWNED_VEC struct block_list list = held_at(allocate, length_ms);
	struct table findings = census_log__gather(&log, &list, &(struct stack_store){});

	assert_int_equal(findings.count, 1);

	const struct holding *holding = &((struct finding *)table__value(&findings, 0))->holding;
	enum counted_blocks counted = holding__choose_blocks(holding, &log.timeline);

	verdict.bytes = amount__counted(holding->bytes, counted);
	verdict.growth = holding__growth(holding, &log.timeline, counted);
	table__done(&findings);
	census_log__done(&log);
	return verdict;
}

#define PROGRAM(name, size, life_ms)                                                               \
	static struct allocation name(uint64_t ms)                                                 \
	{                                                                                          \
		return (struct allocation){ (size), (life_ms) };                                   \
	}

PROGRAM(steady_leak, 100, FOREVER)
PROGRAM(rare_leak, ms % 7000 ? 0 : 100, FOREVER)
PROGRAM(leak_among_requests, 100, ms % 100 ? 300 : FOREVER)
PROGRAM(late_leak, 100, ms < 40000 ? 50 : FOREVER)
PROGRAM(copied_buffer, 1000 + ms, STEP_MS)
PROGRAM(doubling_array, ms / STEP_MS & (ms / STEP_MS - 1) ? 0 : ms, ms)
PROGRAM(cache, ms < 1000 ? 100 : 0, FOREVER)
PROGRAM(one_late_block, ms == 50000 ? 100 : 0, FOREVER)
PROGRAM(quick_requests, 100 + ms * 7919 % 1009, 30)
PROGRAM(slow_requests, 100 + ms * 7919 % 1009, 2000)

static void leaks_have_their_size_and_rate(void **state)
{
	for (uint64_t length_ms = 1000; length_ms < 600000; length_ms *= 3) {
		struct verdict verdict = judge(steady_leak, length_ms);

		assert_int_equal(verdict.bytes, 10 * length_ms);
		assert_in_range(verdict.growth, 9999, 10001);
	}
	assert_in_range(judge(rare_leak, 60000).growth, 10, 20);
	assert_in_range(judge(late_leak, 60000).bytes, 200000, 200500);
	assert_in_range(judge(late_leak, 60000).growth, 8000, 10001);
	assert_int_equal(judge(leak_among_requests, 20000).bytes, 19600);
	assert_in_range(judge(leak_among_requests, 20000).growth, 950, 1050);
}

static void a_buffer_that_grows_by_copying_is_not_taken_for_work_in_flight(void **state)
{
	assert_int_equal(judge(copied_buffer, 10000).bytes, 10990);
	assert_in_range(judge(copied_buffer, 10000).growth, 999, 1001);
	for (uint64_t length_ms = 2000; length_ms < 60000; length_ms += 1700)
		assert_in_range(judge(doubling_array, length_ms).bytes, length_ms / 2, length_ms);
}

static void what_has_stopped_growing_is_held_but_not_growing(void **state)
{
	assert_int_equal(judge(cache, 3000).bytes, 10000);
	assert_true(judge(cache, 3000).growth == 0);
	assert_int_equal(judge(one_late_block, 60000).bytes, 100);
	assert_true(judge(one_late_block, 60000).growth == 0);
}

static void work_in_flight_is_left_out(void **state)
{
	for (uint64_t length_ms = 5000; length_ms < 60000; length_ms += 1700) {
		assert_int_equal(judge(quick_requests, length_ms).bytes, 0);
		assert_int_equal(judge(slow_requests, length_ms).bytes, 0);
	}
}

static void change(struct mappings *mappings, enum block_event_kind kind, uint64_t old_address,
		   uint64_t old_size, uint64_t address, uint64_t size)
{
	mappings__apply(mappings,
			&(struct block_event){
				kind, { 1, address }, { .size = size }, old_address, old_size });
}

static void assert_ranges(const struct mappings *mappings, const char *expected)
{
	OWNED_VEC struct block_list list = {};
	char text[128] = "", *end = text;

	mappings__append_to(mappings, &list);
	VEC_FOR_EACH(&list, held)
		end += sprintf(end, "%d-%d ", (int)held->key.address, (int)held_block__end(held));
	assert_string_equal(text, expected);
	assert_int_equal(mappings->count, list.count);
}

static void mappings_lose_what_is_unmapped_or_mapped_over(void **state)
{
	struct mappings mappings;

	mappings__init(&mappings);
	for (uint64_t start = 10; start < 40; start += 10)
		change(&mappings, BLOCK_MAPPED, start, 10, start, 10);
	change(&mappings, BLOCK_MAPPED, 12, 2, 0, 0);
	assert_ranges(&mappings, "30-40 20-30 14-20 10-12 ");
	change(&mappings, BLOCK_MAPPED, 18, 14, 18, 14);
	assert_ranges(&mappings, "32-40 18-32 14-18 10-12 ");
	change(&mappings, BLOCK_MAPPED, 0, 32, 0, 0);
	change(&mappings, BLOCK_REMAPPED, 32, 8, 50, 4);
	assert_ranges(&mappings, "50-54 ");
	/* One from before the trace counts only by what it gains. */
	change(&mappings, BLOCK_REMAPPED, 100, 10, 200, 15);
	change(&mappings, BLOCK_REMAPPED, 200, 15, 200, 17);
	assert_ranges(&mappings, "210-217 50-54 ");
	mappings__forget_owner(&mappings, 1);
	assert_ranges(&mappings, "");
	mappings__done(&mappings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(leaks_have_their_size_and_rate),
		cmocka_unit_test(a_buffer_that_grows_by_copying_is_not_taken_for_work_in_flight),
		cmocka_unit_test(what_has_stopped_growing_is_held_but_not_growing),
		cmocka_unit_test(work_in_flight_is_left_out),
		cmocka_unit_test(mappings_lose_what_is_unmapped_or_mapped_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
