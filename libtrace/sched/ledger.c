#include "libtrace/sched/ledger.h"

#include <string.h>

#include "libtrace/base/macros.h"

/* Below one part in this many, a thread's CPU time shows as 0.0 percent. */
#define HARDLY_RAN 2000

struct thread_key {
	uint64_t first_ns, kernel_tid;
};

struct row_key {
	uint64_t id;
	const char *service;
};

struct account {
	struct thread_reading latest;
	int64_t reported_ns[STATE_COUNT];
	uint64_t user_ticks_ns, kernel_ticks_ns; /* at the window's start */
	bool is_fresh;				 /* read during this window */
};

void ledger__add(struct ledger *ledger, const struct thread_reading *reading)
{
	struct thread_key key = { reading->first_ns, reading->kernel_tid };

	if (!ledger->threads.key_size)
		ledger->threads = TABLE_OF(struct thread_key, struct account);

	struct account *account = table__insert(&ledger->threads, &key, NULL);

	if (reading->current < STATE_COUNT && !account->latest.is_last &&
	    (reading->is_last || reading->at_ns >= account->latest.at_ns))
		account->latest = *reading;
	account->is_fresh = true;
	ledger->ended += reading->is_last;
}

static size_t largest_state(const uint64_t *states_ns)
{
	size_t largest = 0;

	for (size_t state = 1; state < STATE_COUNT; state++) {
		if (states_ns[state] > states_ns[largest])
			largest = state;
	}
	return largest;
}

/*
 * A reading is taken a little after the edge, and guesses at the open cycle, so a total can step
 * back. That state then gets nothing, and the others give up as much until it has caught up.
 */
static void take_share(struct account *account, uint64_t end_ns, uint64_t *states_ns)
{
	const struct thread_reading *reading = &account->latest;
	int64_t late_ns = MAX((int64_t)(reading->at_ns - end_ns), 0);
	uint64_t excess_ns = 0;

	for (size_t state = 0; state < STATE_COUNT; state++) {
		int64_t gain_ns = reading->states_ns[state] - account->reported_ns[state] -
				  (state == reading->current ? late_ns : 0);

		states_ns[state] = (uint64_t)MAX(gain_ns, 0);
		excess_ns += (uint64_t)MAX(-gain_ns, 0);
	}
	for (size_t round = 0; excess_ns && round < STATE_COUNT; round++) {
		uint64_t *largest_ns = &states_ns[largest_state(states_ns)];
		uint64_t taken_ns = MIN(*largest_ns, excess_ns);

		*largest_ns -= taken_ns;
		excess_ns -= taken_ns;
	}
	for (size_t state = 0; state < STATE_COUNT; state++)
		account->reported_ns[state] += (int64_t)states_ns[state];
}

/* As the kernel does: the exact CPU time, in the proportion of the timer tick's samples. */
static void split_cpu_time(struct account *account, uint64_t *states_ns)
{
	const struct thread_reading *reading = &account->latest;
	double user = (double)(reading->user_ticks_ns - account->user_ticks_ns);
	double kernel = (double)(reading->kernel_ticks_ns - account->kernel_ticks_ns);
	uint64_t cpu_ns = states_ns[STATE_ON_CPU];

	if (user + kernel == 0) {
		user = (double)reading->user_ticks_ns;
		kernel = (double)reading->kernel_ticks_ns;
	}

	double share = kernel > 0 ? kernel / (user + kernel) : reading->is_kernel_thread;

	states_ns[STATE_KERNEL] = MIN((uint64_t)((double)cpu_ns * share), cpu_ns);
	states_ns[STATE_USER] = cpu_ns - states_ns[STATE_KERNEL];
	account->user_ticks_ns = reading->user_ticks_ns;
	account->kernel_ticks_ns = reading->kernel_ticks_ns;
}

bool state__can_park_in(size_t state)
{
	return state == STATE_LOCK || state == STATE_IO || state == STATE_SLEEP ||
	       state == STATE_STOPPED || state == STATE_OTHER;
}

static void add_to_row(struct state_row *row, const struct thread_reading *reading,
		       const struct state_row *share, enum state_grouping grouping)
{
	bool by_thread = grouping == STATES_BY_THREAD;
	const uint64_t *states_ns = share->states_ns;
	bool ran = states_ns[STATE_USER] + states_ns[STATE_KERNEL] >
		   state_row__total_ns(share) / HARDLY_RAN;

	row->is_alive |= !reading->is_exiting;
	row->tgid = grouping == STATES_BY_SERVICE ? 0 : reading->tgid;
	row->tid = by_thread ? reading->tid : row->tgid;
	/* A thread that outlived an exec of its process still has the old name. */
	if ((!row->threads++ || !reading->is_last) && grouping != STATES_BY_SERVICE)
		memcpy(row->comm, by_thread ? reading->comm : reading->process_comm, COMM_SIZE - 1);
	for (size_t state = 0; state < STATE_COUNT; state++) {
		row->states_ns[state] += states_ns[state];
		if (!ran && state__can_park_in(state))
			row->parked_ns[state] += states_ns[state];
	}
}

uint64_t state_row__total_ns(const struct state_row *row)
{
	uint64_t total_ns = 0;

	for (size_t state = 0; state < STATE_COUNT; state++)
		total_ns += row->states_ns[state];
	return total_ns;
}

/* Waits that idle threads share with busy ones only break ties. */
static uint64_t time_busy(const struct state_row *row, bool with_waits)
{
	uint64_t busy_ns = 0;

	for (size_t state = 0; state < STATE_COUNT; state++) {
		if (with_waits ? state != STATE_SLEEP : !state__can_park_in(state))
			busy_ns += row->states_ns[state];
	}
	return busy_ns;
}

static int busiest_first(const void *left, const void *right)
{
	const struct state_row *a = left, *b = right;

	return COMPARE(time_busy(b, false), time_busy(a, false))
		       ?: COMPARE(time_busy(b, true), time_busy(a, true))
			  ?: COMPARE(a->tid, b->tid) ?: strcmp(a->service ?: "", b->service ?: "");
}

static struct state_row *row_for(struct ledger *ledger, const struct thread_reading *reading)
{
	const char *service = ledger->name_service
				      ? ledger->name_service(ledger->context, reading->service)
				      : NULL;
	struct row_key key = {};

	/* The last window's rows have been written by now. */
	if (!ledger->rows.count) {
		ledger->rows = TABLE_OF(struct row_key, struct state_row);
		pool__done(&ledger->services);
	}
	if (ledger->grouping != STATES_BY_SERVICE)
		key.id = ledger->grouping == STATES_BY_THREAD ? reading->tid : reading->tgid;
	key.service = service ? pool__string(&ledger->services, service) : NULL;

	struct state_row *row = table__insert(&ledger->rows, &key, NULL);

	row->service = key.service;
	return row;
}

static void settle(struct ledger *ledger, struct account *account, uint64_t end_ns)
{
	const struct thread_reading *reading = &account->latest;
	struct state_row share = {};

	if (reading->first_ns >= end_ns)
		return;
	take_share(account, end_ns, share.states_ns);
	split_cpu_time(account, share.states_ns);
	if (ledger->window_start_ns && state_row__total_ns(&share))
		add_to_row(row_for(ledger, reading), reading, &share, ledger->grouping);
}

static void forget(struct ledger *ledger, size_t index)
{
	struct thread_key key = *(const struct thread_key *)table__key(&ledger->threads, index);

	table__remove(&ledger->threads, &key);
}

void ledger__retire(struct ledger *ledger, uint64_t before_ns)
{
	if (!ledger->ended || !ledger->window_start_ns)
		return;
	ledger->ended = 0;
	for (size_t i = ledger->threads.count; i-- > 0;) {
		struct account *account = table__value(&ledger->threads, i);

		if (!account->latest.is_last || account->latest.at_ns >= before_ns) {
			ledger->ended += account->latest.is_last;
			continue;
		}
		settle(ledger, account, before_ns);
		forget(ledger, i);
	}
}

void ledger__close(struct ledger *ledger, uint64_t end_ns, struct state_rows *out)
{
	for (size_t i = ledger->threads.count; i-- > 0;) {
		struct account *account = table__value(&ledger->threads, i);
		bool was_fresh = account->is_fresh;

		settle(ledger, account, end_ns);
		account->is_fresh = false;
		/* An ended thread stays a little longer, since an older reading may yet come. */
		if (!was_fresh)
			forget(ledger, i);
	}
	TABLE_FOR_EACH(&ledger->rows, i)
		VEC_PUSH(out, *(struct state_row *)table__value(&ledger->rows, i));
	VEC_SORT(out, busiest_first);
	table__done(&ledger->rows);
	ledger->window_start_ns = end_ns;
}

void ledger__done(struct ledger *ledger)
{
	table__done(&ledger->threads);
	table__done(&ledger->rows);
	pool__done(&ledger->services);
}
