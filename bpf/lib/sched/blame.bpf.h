/*
 * Splits each wait for a CPU among those who held that CPU meanwhile, after taking out the time
 * that the waiter was throttled. A wait has one leg for each queue that it was in. All of it is
 * booked when it ends, beside its entry in the histogram. What is not booked is reported as
 * "other".
 */
#pragma once

#include "bpf/abi/hist/hist_store.h"
#include "bpf/lib/sched/cpu_history.bpf.h"

#define CARRIED_SHARES 32
#define SPARE_PAIRS 512
#define FRACTION_BITS 20
#define FIRST_FAIR_PRIO 100

/* For a tool that reads a wait's shares itself, and has no totals. */
#ifndef ONLY_CARRIES_BLAME
#define ONLY_CARRIES_BLAME false
#endif

/* Part of a thread's state. */
struct blame_wait {
	u64 since_ns;		      /* when this leg began; 0 if it cannot be split */
	struct throttling throttling; /* at that time */
	bool has_moved;		      /* so earlier legs are in blame_carried */
};

/* The histogram that a wait went to. */
struct wait_place {
	u64 group, service;
	int side;
};

struct carried_shares {
	struct {
		struct blame_holder holder;
		u64 ns;
	} shares[CARRIED_SHARES];
};

/*
 * The kernel says how long a queue was throttled, but not when. A CPU does not idle while a thread
 * may run, and the queue's own threads do not run while it is throttled. So that time is taken from
 * the holders in this order.
 */
enum holder_rank {
	RANK_IDLE,
	RANK_STRANGER,
	RANK_OWN_QUEUE,
	RANKS
};

/* The leg in hand. Before Linux 5.12 a global function takes no pointers. */
struct blame_leg {
	u64 since_ns, end_ns, throttled_ns, queue;
	u64 task;
	bool goes_on; /* the wait does; else the key has its histogram */
	struct blame_key key;
	u64 level, tick_ns;
	u64 rank_ns[RANKS + 1], rank_keeps[RANKS + 1]; /* the second is a fraction */
};

/* libtrace/sched/blame_collector.c sizes them. */
DEFINE_MAP(blame_tallies, BPF_MAP_TYPE_ARRAY, u32, struct blame_tally, 1, BPF_F_MMAPABLE);
DEFINE_MAP(blame_shared, BPF_MAP_TYPE_HASH, struct blame_key, u64, 1, 0);
/* One wait can add more pairs than the kernel's allocator keeps at hand for a map that grows. */
DEFINE_MAP(blame_spare, BPF_MAP_TYPE_HASH, struct blame_key, u64, SPARE_PAIRS, 0);
DEFINE_MAP(blame_carried, BPF_MAP_TYPE_HASH, u64, struct carried_shares, 1, 0);
DEFINE_MAP(blame_legs, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct blame_leg, 1, 0);

__u64 blame_without_room_ns[HIST_SIDES];

static const struct carried_shares no_shares;

static __always_inline struct blame_leg *leg_in_hand(void)
{
	return KEEPS_HISTORY ? array_at(&blame_legs, 0) : NULL;
}

static __always_inline int add_to_map(void *map, const struct blame_tally *tally)
{
	u64 *total_ns = bpf_map_lookup_elem(map, &tally->key);
	/* Before Linux 6.4 the upper half of this result can be wrong. */
	int err = total_ns ? 0 : bpf_map_update_elem(map, &tally->key, &tally->ns, BPF_NOEXIST);

	if (err)
		total_ns = bpf_map_lookup_elem(map, &tally->key);
	if (total_ns)
		__sync_fetch_and_add(total_ns, tally->ns);
	return total_ns ? 0 : err;
}

static __always_inline void share_tally(const struct blame_tally *tally)
{
	int err = add_to_map(&blame_shared, tally);

	if (!err || (err != -E2BIG && !add_to_map(&blame_spare, tally)))
		return;
	if (tally->key.side)
		__sync_fetch_and_add(&blame_without_room_ns[1], tally->ns);
	else
		__sync_fetch_and_add(&blame_without_room_ns[0], tally->ns);
}

static __always_inline void add_to_tally(u32 cpu, const struct blame_key *key, u64 ns)
{
	const u64 odd = 0x9e3779b97f4a7c15ULL;
	const struct blame_holder *holder = &key->holder;
	u64 hash = ((key->group + (key->service << 20)) * odd + holder->comm[0] + holder->kind +
		    ((u64)holder->tgid << 8)) *
		   odd;
	u32 first = (cpu * HIST_SIDES + key->side) * BLAME_TALLIES;
	struct blame_tally *tally =
		array_at(&blame_tallies, first + (hash >> (64 - BLAME_TALLY_BITS)));

	if (!tally)
		return;
	if (tally->ns && !(holders_differ(&tally->key.holder, holder) |
			   (tally->key.group ^ key->group) | (tally->key.service ^ key->service))) {
		tally->ns += ns;
		return;
	}
	if (tally->ns)
		share_tally(tally);
	tally->key = *key;
	tally->ns = ns;
}

static __always_inline void carry(const struct blame_leg *leg, u64 ns)
{
	struct carried_shares *carried = bpf_map_lookup_elem(&blame_carried, &leg->task);

	for (u32 i = 0; carried && i < CARRIED_SHARES; i++) {
		if (carried->shares[i].ns &&
		    holders_differ(&carried->shares[i].holder, &leg->key.holder))
			continue;
		carried->shares[i].holder = leg->key.holder;
		carried->shares[i].ns += ns;
		break;
	}
}

/* To the holder in the leg's key. */
__noinline int blame_book(u64 ns)
{
	struct blame_leg *leg = leg_in_hand();

	if (!leg || !ns || leg->key.holder.kind == BLAME_UNKNOWN)
		return 0;
	if (ONLY_CARRIES_BLAME || leg->goes_on)
		carry(leg, ns);
	else
		add_to_tally(bpf_get_smp_processor_id(), &leg->key, ns);
	return 0;
}

/* Books a turn's part of the leg, or only adds it to its rank. Returns whether the leg is older. */
__noinline int blame_turn(u32 cpu, u32 age, int only_ranks)
{
	struct blame_leg *leg = leg_in_hand();
	struct cpu_history *history = leg ? array_at(&cpu_histories, cpu) : NULL;

	if (!history)
		return false;

	u64 level = leg->level;

	if (level >= HISTORY_LEVELS)
		return false;

	const struct cpu_turn *turn = history_turn(&history->levels[level], age);
	u64 first = leg->since_ns >> history_shift(level),
	    last = leg->end_ns >> history_shift(level);
	u64 start = history_turn(&history->levels[level], age + 1)->end;
	u64 from = start > first ? start : first, to = turn->end < last ? turn->end : last;
	u64 ns = to > from ? (to - from) * leg->tick_ns : 0;

	if (leg->throttled_ns) {
		u64 rank = turn->holder.kind != BLAME_PROCESS ? RANK_IDLE
			   : turn->queue != leg->queue	      ? RANK_STRANGER
							      : RANK_OWN_QUEUE;

		OPAQUE(rank);
		rank %= RANKS + 1;
		if (only_ranks) {
			leg->rank_ns[rank] += ns;
			return start > first;
		}
		ns = ns * leg->rank_keeps[rank] >> FRACTION_BITS;
	}
	leg->key.holder = turn->holder;
	blame_book(ns);
	return start > first;
}

static __always_inline void visit_turns(u32 cpu, bool only_ranks)
{
	for (u32 age = 0; age < HISTORY_TURNS - 1; age++) {
		if (!blame_turn(cpu, age, only_ranks))
			break;
	}
}

__noinline int blame_throttling(u32 cpu)
{
	struct blame_leg *leg = leg_in_hand();

	if (!leg)
		return 0;
	__builtin_memset(leg->rank_ns, 0, sizeof(leg->rank_ns));
	visit_turns(cpu, true);

	u64 left_ns = leg->throttled_ns;

#pragma unroll
	for (int rank = 0; rank < RANKS; rank++) {
		u64 ns = leg->rank_ns[rank], taken_ns = left_ns < ns ? left_ns : ns;

		leg->rank_keeps[rank] = ns ? ((ns - taken_ns) << FRACTION_BITS) / ns : 0;
		left_ns -= taken_ns;
	}
	leg->key.holder = (struct blame_holder){ .kind = BLAME_THROTTLED };
	return blame_book(leg->throttled_ns);
}

__noinline int blame_split(u32 cpu)
{
	struct blame_leg *leg = leg_in_hand();
	struct cpu_history *history = leg ? array_at(&cpu_histories, cpu) : NULL;

	if (!history)
		return 0;
	leg->level = history_level_since(history, leg->since_ns);
	leg->tick_ns = 1;
	if (leg->level) { /* the ticks within the leg share it equally */
		u32 shift = history_shift(leg->level);
		u64 ticks = (leg->end_ns >> shift) - (leg->since_ns >> shift);

		leg->tick_ns = ticks ? (leg->end_ns - leg->since_ns) / ticks : 0;
	}
	if (leg->throttled_ns)
		blame_throttling(cpu);
	visit_turns(cpu, false);
	return 0;
}

__noinline int blame_unload(void)
{
	struct blame_leg *leg = leg_in_hand();
	struct carried_shares *carried =
		leg ? bpf_map_lookup_elem(&blame_carried, &leg->task) : NULL;

	for (u32 i = 0; carried && i < CARRIED_SHARES && carried->shares[i].ns; i++) {
		leg->key.holder = carried->shares[i].holder;
		blame_book(carried->shares[i].ns);
	}
	return 0;
}

/* A quota holds back no real-time thread. */
static __always_inline struct throttling waiters_throttling(struct task_struct *task)
{
	if (!tasks_have_queues() || READ_TYPED(task, prio) < FIRST_FAIR_PRIO)
		return (struct throttling){};
	return throttling_of(READ_TYPED(task, se.cfs_rq));
}

static __always_inline u64 throttled_since(const struct blame_wait *wait, struct throttling now)
{
	s64 ns = now.total_ns - wait->throttling.total_ns;

	return now.queue == wait->throttling.queue && ns > 0 ? ns : 0;
}

static __always_inline void split_leg(struct blame_leg *leg, const struct blame_wait *wait,
				      struct throttling now, u32 cpu, u64 end_ns)
{
	u64 throttled_ns = throttled_since(wait, now), length_ns = end_ns - wait->since_ns;

	if (!wait->since_ns || (s64)length_ns <= 0)
		return;
	leg->since_ns = wait->since_ns;
	leg->end_ns = end_ns;
	leg->throttled_ns = throttled_ns < length_ns ? throttled_ns : length_ns;
	leg->queue = now.queue;
	blame_split(cpu);
}

/* Each wait must come to this, whether or not it was booked. */
static __always_inline void blame_forget(struct blame_wait *wait, struct task_struct *task)
{
	u64 key = (u64)task;

	if (!KEEPS_HISTORY)
		return;
	if (wait->has_moved)
		bpf_map_delete_elem(&blame_carried, &key);
	wait->has_moved = false;
	wait->since_ns = 0;
}

static __always_inline void blame_begin(struct blame_wait *wait, struct task_struct *task,
					u64 now_ns)
{
	if (!KEEPS_HISTORY)
		return;
	wait->since_ns = now_ns;
	wait->throttling = waiters_throttling(task);
}

/* The waiter is about to leave its queue for that of `to_cpu`. */
static __always_inline void blame_move(struct blame_wait *wait, struct task_struct *task,
				       u32 to_cpu, bool has_accounts)
{
	struct blame_leg *leg = leg_in_hand();

	if (!leg || !tasks_have_queues()) {
		wait->since_ns = 0;
		return;
	}

	struct cfs_rq *queue = READ_TYPED(task, se.cfs_rq);
	struct task_struct *holder = READ_TYPED(queue, rq, curr);
	u32 cpu = READ_TYPED(queue, rq, cpu);
	u64 now_ns = bpf_ktime_get_ns();
	struct throttling now = waiters_throttling(task);

	history_note(cpu, holder, holder, now_ns, has_accounts);
	leg->task = (u64)task;
	leg->goes_on = true;
	if (!wait->has_moved)
		bpf_map_update_elem(&blame_carried, &leg->task, &no_shares, BPF_ANY);
	wait->has_moved = true;
	split_leg(leg, wait, now, cpu, now_ns);
	wait->throttling = now;
	wait->since_ns = now_ns;
	if (!wait->throttling.queue)
		return;
	throttling_move(&wait->throttling, queue, to_cpu);
	/* It may stay throttled there, and this kernel does not say for how long. */
	if (wait->throttling.queue == (u64)queue && queue_is_throttled(queue))
		wait->since_ns = 0;
}

/* Most waits lie within the turn that has just ended. Returns whether this one did. */
static __always_inline bool book_in_last_turn(u32 cpu, u64 since_ns, u64 end_ns,
					      struct wait_place place)
{
	struct cpu_history *history = array_at(&cpu_histories, cpu);

	if (!history || since_ns >= end_ns || history_turn(history->levels, 1)->end > since_ns)
		return false;

	struct blame_key key = { place.group, place.service, place.side,
				 history_turn(history->levels, 0)->holder };

	if (key.holder.kind != BLAME_UNKNOWN)
		add_to_tally(cpu, &key, end_ns - since_ns);
	return true;
}

/* The wait ended on this CPU at end_ns, and the task has not waited since. */
static __always_inline void blame_end(const struct blame_wait *wait, struct task_struct *task,
				      u64 end_ns, struct wait_place place)
{
	if (!KEEPS_HISTORY || place.side < 0)
		return;

	struct throttling now = waiters_throttling(task);
	u32 cpu = bpf_get_smp_processor_id();

	if (wait->since_ns && !wait->has_moved && !throttled_since(wait, now) &&
	    book_in_last_turn(cpu, wait->since_ns, end_ns, place))
		return;

	struct blame_leg *leg = leg_in_hand();

	if (!leg)
		return;
	leg->task = (u64)task;
	leg->goes_on = false;
	leg->key.group = place.group;
	leg->key.service = place.service;
	leg->key.side = place.side;
	split_leg(leg, wait, now, cpu, end_ns);
	if (wait->has_moved)
		blame_unload();
}
