/* The critical path, on generated histories whose truth is known, and on damaged ones. */
#include "tests/unit/unit.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/path/lanes.h"
#include "libtrace/path/path.h"

#define THREADS 6
#define TICKS 400
#define TICK_NS 100
#define HISTORIES 300
#define CPUS 2

/* What each thread did in each tick. Thread n has the tid n + 1. */
struct world {
	struct {
		enum piece_state state;
		uint32_t waker_tid; /* of a sleep that a thread ends */
		uint32_t run;
	} at[THREADS][TICKS];
	struct excerpt all; /* in order of time */
};

struct thread {
	struct record wait; /* the one under way, or the last */
	enum piece_state state;
	int slept_at;
};

static unsigned short seed[3];

static uint32_t below(uint32_t limit)
{
	return (uint32_t)nrand48(seed) % limit;
}

static uint64_t time_of(int tick)
{
	return (tick + 10ULL) * TICK_NS;
}

static void wake(struct world *world, struct thread *threads, uint32_t n, int tick)
{
	struct thread *thread = &threads[n];
	const struct thread *waker = &threads[below(THREADS)];
	/* One that has only just got the CPU has not done anything yet. */
	bool is_by_thread = waker->state == PIECE_RUNNING && waker->wait.ns < time_of(tick);
	bool is_disk = below(2);

	if (!is_by_thread && (thread->wait.wait.left_ns == LEFT_BEFORE_BIRTH || below(3)))
		return;
	thread->state = PIECE_RUNNABLE;
	thread->wait.wait.woken_ns = time_of(tick);
	thread->wait.waker = is_by_thread ? WAKER_THREAD : is_disk ? WAKER_DISK : WAKER_TIMER;
	thread->wait.wait.waker_tid = is_by_thread ? waker->wait.tid : 0;
	thread->wait.wait.waker_run = waker->wait.run;
	for (int i = thread->slept_at; i < tick; i++) {
		world->at[n][i].state = is_disk ? PIECE_DISK : PIECE_TIMER;
		world->at[n][i].waker_tid = thread->wait.wait.waker_tid;
	}
}

static void leave(struct thread *thread, int tick, bool is_preempted)
{
	thread->state = is_preempted ? PIECE_RUNNABLE : PIECE_SLEEPING;
	thread->slept_at = tick;
	thread->wait.run++;
	thread->wait.waker = is_preempted ? WAKER_PREEMPTED : WAKER_NONE_YET;
	thread->wait.wait =
		(struct wait_record){ .left_ns = time_of(tick), .woken_ns = time_of(tick) };
}

static void act(struct world *world, struct thread *threads, uint32_t n, int tick)
{
	struct thread *thread = &threads[n];

	if (thread->state == PIECE_SLEEPING && !below(4)) {
		wake(world, threads, n, tick);
	} else if (thread->state == PIECE_RUNNABLE && !below(2)) {
		thread->state = PIECE_RUNNING;
		thread->wait.ns = time_of(tick);
		excerpt__add(&world->all, &thread->wait);
	} else if (thread->state == PIECE_RUNNING && !below(5)) {
		leave(thread, tick, !below(3));
	} else if (thread->state == PIECE_RUNNING && !below(4)) {
		excerpt__add(&world->all, &(struct record){ .ns = time_of(tick),
							    .tid = n + 1,
							    .run = thread->wait.run,
							    .kind = RECORD_SAMPLE,
							    .stack.user = below(3) });
	}
	world->at[n][tick].state = thread->state;
	world->at[n][tick].run = thread->wait.run;
}

/* The first thread makes the others. It ends with a snapshot. Run numbers wrap on the way. */
static void generate(struct world *world)
{
	struct thread threads[THREADS];

	memset(world, 0, sizeof(*world));
	for (uint32_t n = 0; n < THREADS; n++)
		threads[n] = (struct thread){ .wait = { .tid = n + 1,
							.run = -below(20),
							.kind = RECORD_WAIT,
							.waker = WAKER_NONE_YET,
							.wait.left_ns = LEFT_BEFORE_BIRTH },
					      .state = PIECE_SLEEPING };
	leave(&threads[0], 0, true);
	for (int tick = 0; tick < TICKS; tick++) {
		for (uint32_t n = 0; n < THREADS; n++)
			act(world, threads, n, tick);
	}
	for (struct thread *thread = threads; thread < threads + THREADS; thread++) {
		if (thread->state == PIECE_RUNNING)
			leave(thread, TICKS, true);
		if (thread->state == PIECE_SLEEPING)
			thread->wait.wait.woken_ns = time_of(TICKS);
		thread->wait.ns = time_of(TICKS);
		excerpt__add(&world->all, &thread->wait);
	}
}

static struct trigger choose_span(const struct world *world)
{
	int first = (int)below(TICKS - 1), last = first + (int)below(TICKS - first);
	uint32_t n = below(THREADS);

	return (struct trigger){ .began_ns = time_of(first),
				 .read_ns = time_of(first),
				 .end_ns = time_of(last + 1),
				 .tid = n + 1,
				 .run = world->at[n][last].run,
				 .has_run = world->at[n][last].state == PIECE_RUNNING && below(2) };
}

static void assert_tiles(const struct path *path, const struct trigger *span)
{
	uint64_t ns = span->began_ns;

	VEC_FOR_EACH(&path->pieces, piece) {
		const struct piece *wait = path__held_up(path, piece);

		assert_int_equal(piece->began_ns, ns);
		assert_true(piece->end_ns > ns);
		assert_true(!wait || (wait->began_ns <= ns && piece->end_ns <= wait->end_ns));
		ns = piece->end_ns;
	}
	assert_int_equal(ns, span->end_ns);
}

/* Every moment that the path claims to know must be as it was. Returns the time that it does not.
 */
static uint64_t check(const struct world *world, struct excerpt *excerpt)
{
	struct trigger span = choose_span(world);
	uint64_t unknown_ns = 0;
	struct path path;

	excerpt__index(excerpt);
	path__find(&path, excerpt, &span);
	assert_tiles(&path, &span);
	VEC_FOR_EACH(&path.pieces, piece) {
		if (piece->state == PIECE_UNKNOWN) {
			unknown_ns += piece__ns(piece);
			continue;
		}
		for (uint64_t ns = piece->began_ns; ns < piece->end_ns; ns += TICK_NS / 2) {
			uint64_t tick = (ns - time_of(0)) / TICK_NS;
			uint32_t tid = span.tid;

			while (world->at[tid - 1][tick].waker_tid)
				tid = world->at[tid - 1][tick].waker_tid;
			assert_int_equal(piece->tid, tid);
			assert_int_equal(piece->state, world->at[tid - 1][tick].state);
		}
	}
	path__done(&path);
	return unknown_ns;
}

/* Returns the unknown time, in all. */
static uint64_t check_histories(void (*copy)(const struct excerpt *all, struct excerpt *out))
{
	static struct world world;
	uint64_t unknown_ns = 0;

	for (int i = 0; i < HISTORIES; i++) {
		struct excerpt excerpt = {};

		generate(&world);
		copy(&world.all, &excerpt);
		unknown_ns += check(&world, &excerpt);
		excerpt__done(&excerpt);
		excerpt__done(&world.all);
	}
	return unknown_ns;
}

static void copy_all(const struct excerpt *all, struct excerpt *out)
{
	VEC_FOR_EACH(&all->records, record)
		excerpt__add(out, record);
}

static void a_whole_history_gives_the_true_path(void **state)
{
	assert_int_equal(check_histories(copy_all), 0);
}

/* As when the kernel runs no program for a switch, or for a wakeup. */
static void lose_some(const struct excerpt *all, struct excerpt *out)
{
	uint32_t percent = 1 + below(50);

	VEC_FOR_EACH(&all->records, original) {
		struct record record = *original;

		if (below(100) < percent)
			continue;
		if (record.kind == RECORD_WAIT && below(100) < percent) {
			if (below(2)) {
				record.wait.left_ns = LEFT_UNSEEN;
			} else {
				record.waker = WAKER_UNSEEN;
				record.wait.woken_ns = record.ns;
			}
		}
		excerpt__add(out, &record);
	}
}

static void lost_events_give_unknown_and_no_wrong_link(void **state)
{
	assert_true(check_histories(lose_some) > 0);
}

/* Through small lanes, as the kernel writes them, with some records caught half-written. */
static void overwrite_some(const struct excerpt *all, struct excerpt *out)
{
	static union slot slots[CPUS * 256];
	struct recorder_cpu cpus[CPUS] = {};
	struct lanes lanes = { .cpu_count = CPUS, .slots = slots, .cpus = cpus };
	const struct recorder_config *config = &lanes.config;

	lanes__lay_out(&lanes.config, sizeof(slots) / CPUS);
	VEC_FOR_EACH(&all->records, record) {
		uint32_t cpu = below(4) ? 0 : 1;
		enum lane lane = record->kind == RECORD_SAMPLE ? LANE_NOTES
				 : record->ns - record->wait.left_ns > 12 * TICK_NS
					 ? LANE_LONG_WAITS
					 : LANE_SHORT_WAITS;
		uint64_t position = cpus[cpu].written[lane]++;
		union slot slot = { *record };

		slot.record.seal = slot__seal(&slot, position);
		memcpy(&slots[cpu * config->cpu_slots + config->lane_starts[lane] +
			      (position & config->lane_masks[lane])],
		       &slot, below(50) ? sizeof(slot) : sizeof(slot) / 2);
	}
	assert_true(lanes__copy(&lanes, 0, NULL, out) > 0);
	assert_in_range(out->records.count, 1, all->records.count - 1);
}

static void overwritten_events_give_unknown_and_no_wrong_link(void **state)
{
	assert_true(check_histories(overwrite_some) > 0);
}

static void a_later_thread_with_the_wakers_id_is_not_followed(void **state)
{
	struct trigger span = { .began_ns = 100, .read_ns = 100, .end_ns = 200, .tid = 1 };
	struct record wait = { .kind = RECORD_WAIT, .waker = WAKER_THREAD };
	struct excerpt excerpt = {};
	struct path path;

	wait.tid = 1;
	wait.ns = 200;
	wait.wait = (struct wait_record){ 100, 200, .waker_tid = 2, .waker_run = 7 };
	excerpt__add(&excerpt, &wait);
	wait.tid = 2;
	wait.ns = 300;
	wait.wait = (struct wait_record){ LEFT_BEFORE_BIRTH, 300, .waker_tid = 3 };
	excerpt__add(&excerpt, &wait);
	excerpt__index(&excerpt);
	path__find(&path, &excerpt, &span);
	assert_int_equal(path.pieces.count, 1);
	assert_int_equal(path.pieces.items[0].tid, 2);
	assert_int_equal(path.pieces.items[0].state, PIECE_UNKNOWN);
	path__done(&path);
	excerpt__done(&excerpt);
}

static struct record make_up_record(void)
{
	struct record record = { .ns = below(1000),
				 .tid = below(4),
				 .run = below(8),
				 .kind = below(2)   ? 1 + below(RECORD_CALL)
					 : below(2) ? RECORD_CALL
						    : RECORD_WAIT,
				 .reason = below(STATE_COUNT),
				 .waker = below(WAKER_KERNEL_THREAD + 1) };

	if (record.kind == RECORD_CALL) {
		record.call = (struct call_record){ 1 + below(3), below(4), below(2), below(2),
						    !below(3),	  below(2), below(2) };
	} else if (record.kind == RECORD_WAIT) {
		record.wait.woken_ns = record.ns - below(MIN(record.ns, 20) + 1);
		record.wait.left_ns =
			record.wait.woken_ns - below(MIN(record.wait.woken_ns, 100) + 1);
		record.wait.waker_tid = below(4);
		record.wait.waker_run = below(8);
	} else {
		record.turn.since_ns = below(1000);
	}
	return record;
}

static void records_that_contradict_each_other_still_tile_the_span(void **state)
{
	for (int i = 0; i < 10 * HISTORIES; i++) {
		struct excerpt excerpt = {};
		struct trigger span = { .began_ns = below(500),
					.end_ns = 500 + below(500),
					.socket = below(4),
					.read_ns = below(1000),
					.tid = below(4),
					.run = below(8),
					.has_run = below(2),
					.is_open = below(2) };
		struct path path;

		excerpt.calls_since_ns = below(2) * below(1000);
		for (uint32_t count = below(200); count--;) {
			struct record record = make_up_record();

			excerpt__add(&excerpt, &record);
			if (record.kind != RECORD_WAIT)
				continue;
			record.kind = RECORD_DETAIL;
			record.detail.throttled_ns = below(20);
			record.detail.cpu = 0;
			record.detail.object = below(2);
			excerpt__add(&excerpt, &record);
		}
		excerpt__index(&excerpt);
		path__find(&path, &excerpt, &span);
		assert_tiles(&path, &span);
		path__done(&path);
		excerpt__done(&excerpt);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_history_gives_the_true_path),
		cmocka_unit_test(lost_events_give_unknown_and_no_wrong_link),
		cmocka_unit_test(overwritten_events_give_unknown_and_no_wrong_link),
		cmocka_unit_test(a_later_thread_with_the_wakers_id_is_not_followed),
		cmocka_unit_test(records_that_contradict_each_other_still_tile_the_span),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
