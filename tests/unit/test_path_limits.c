/* What bounds whyslow's memory, and the seals of its records. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "libtrace/base/macros.h"
#include "libtrace/path/lanes.h"
#include "libtrace/path/ranking.h"

#define ROOM 300

static void a_torn_record_fails_its_seal(void **state)
{
	union slot old = {}, new = {};

	for (uint64_t position = 0; position < 1000000; position++) {
		old.record.ns = position;
		new.record.ns = position + 1 + (uint64_t)lrand48();
		new.record.wait.left_ns = (uint64_t)lrand48();

		union slot torn = old;

		torn.words[0] = new.words[0];
		assert_int_not_equal(slot__seal(&torn, position), slot__seal(&old, position));
		assert_int_not_equal(slot__seal(&torn, position), slot__seal(&new, position));
	}
}

static bool fits_room(size_t records)
{
	return records <= ROOM;
}

static void a_copy_keeps_to_its_room_at_the_busiest_lanes_cost(void **state)
{
	static union slot slots[4096];
	struct recorder_cpu cpu = { .written = {
					    [LANE_SHORT_WAITS] = 2000, [LANE_LONG_WAITS] = 9 } };
	struct lanes lanes = { .cpu_count = 1, .slots = slots, .cpus = &cpu };
	struct excerpt excerpt = {};

	lanes__lay_out(&lanes.config, sizeof(slots));
	for (int lane = 0; lane < LANE_COUNT; lane++) {
		for (uint64_t position = 0; position < cpu.written[lane]; position++) {
			union slot *slot = &slots[lanes.config.lane_starts[lane] + position];

			slot->record =
				(struct record){ position + 1, .tid = 1, .kind = RECORD_WAIT };
			slot->record.seal = slot__seal(slot, position);
		}
	}
	assert_false(lanes__limit_copy(&lanes, 1800, NULL, fits_room));
	assert_true(lanes__limit_copy(&lanes, 0, NULL, fits_room));

	uint64_t whole_since_ns = lanes__copy(&lanes, 0, NULL, &excerpt);

	assert_in_range(excerpt.records.count, ROOM / 2, ROOM);
	assert_int_equal(excerpt.records.count, 2000 - whole_since_ns + 1 + 9);
	excerpt__done(&excerpt);
}

static void add_span(struct causes *causes, struct piece piece)
{
	struct span span = { .trigger.end_ns = piece.end_ns,
			     .path.pieces = { &piece, 1, 1 },
			     .stacks = TABLE_OF(const struct record *, struct task_stacks) };

	causes__add(causes, &span, piece.end_ns);
}

static void a_cause_that_comes_late_in_a_storm_is_named(void **state)
{
	struct causes causes = CAUSES_EMPTY;
	struct record call = { .call.is_accepted = true };

	causes.omits_client_ports = true;
	for (uint32_t i = 0; i < 50000; i++) {
		char comm[COMM_SIZE];

		snprintf(comm, sizeof(comm), "job%u", i);
		add_span(&causes, (struct piece){ .end_ns = 1, .comm = comm });
		call.call.peer_port = 1 + i;
		if (i >= 40000)
			add_span(&causes, (struct piece){ .end_ns = 10,
							  .comm = "late",
							  .state = PIECE_NETWORK,
							  .peer = &call,
							  .other_comm = "curl",
							  .other_tgid = i });
	}

	struct ranking ranking = causes__rank(&causes, 1, false);

	assert_in_range(causes.shares.count, 1, 20000);
	assert_int_equal(ranking.total_ns, 150000);
	assert_int_equal(ranking.causes.items[0].total.ns, 100000);
	assert_string_equal(ranking.causes.items[0].heaviest.comm, "late");
	assert_string_equal(ranking.causes.items[0].other_comm, "curl");
	VEC_DONE(&ranking.causes);
	causes__done(&causes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_torn_record_fails_its_seal),
		cmocka_unit_test(a_copy_keeps_to_its_room_at_the_busiest_lanes_cost),
		cmocka_unit_test(a_cause_that_comes_late_in_a_storm_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
