/*
 * Who has held each CPU. A history is read and written only under its CPU's run queue lock.
 *
 * Level 0 has the last turns, to the nanosecond. Each later level has a slower clock, and keeps
 * only the turns in which that clock ticked. So a span of any length has a level that covers it in
 * a few entries: all of its turns if they are few, else samples at even times.
 */
#pragma once

#include "bpf/abi/sched/blame.h"
#include "bpf/lib/sched/sched_accounts.bpf.h"
#include "bpf/lib/target/service.bpf.h"

#define HISTORY_LEVELS 12
#define HISTORY_TURNS 32
#define RECENT_HOLDERS 16
#define RECENT_LIFE_NS 1000000

struct cpu_turn {
	u64 end;   /* in ticks of its level; it began where the one before it ended */
	u64 queue; /* the holder's struct cfs_rq */
	struct blame_holder holder;
};

struct history_level {
	u64 newest;
	struct cpu_turn turns[HISTORY_TURNS];
};

/* Spares a process that switches often the slow ways to its number and its service. */
struct recent_holder {
	u64 cgroups, read_ns, service;
	u32 kernel_tgid, tgid;
};

struct cpu_history {
	u64 running; /* the task that the last switch seen went to */
	struct cpu_turn ending;
	struct recent_holder recent[RECENT_HOLDERS];
	struct history_level levels[HISTORY_LEVELS];
};

/* Settled when compiling, since even dead code makes a program slower to load. */
#ifndef KEEPS_HISTORY
#define KEEPS_HISTORY false
#endif

/* Sized by libtrace/sched/blame_collector.c. Not per-CPU, as a CPU can take another's waiter. */
DEFINE_MAP(cpu_histories, BPF_MAP_TYPE_ARRAY, u32, struct cpu_history, 1, 0);

/* A tick is 1 ns, then 4 µs, 16 µs and so on to 4 s. */
static __always_inline u32 history_shift(u32 level)
{
	return level ? 10 + 2 * level : 0;
}

static __always_inline struct cpu_turn *history_turn(struct history_level *level, u64 age)
{
	u64 index = level->newest - age;

	OPAQUE(index);
	return &level->turns[index % HISTORY_TURNS];
}

/* The finest level that reaches back so far, or else the last. */
static __always_inline u32 history_level_since(struct cpu_history *history, u64 since_ns)
{
#pragma unroll
	for (u32 i = 0; i < HISTORY_LEVELS - 1; i++) {
		if (history_turn(&history->levels[i], HISTORY_TURNS - 1)->end <= since_ns >>
		    history_shift(i))
			return i;
	}
	return HISTORY_LEVELS - 1;
}

static __always_inline u64 holders_differ(const struct blame_holder *a,
					  const struct blame_holder *b)
{
	u64 bits = (a->kind ^ b->kind) | (a->tgid ^ b->tgid) | (a->service ^ b->service) |
		   (a->comm[0] ^ b->comm[0]) | (a->comm[1] ^ b->comm[1]);

	OPAQUE(bits); /* one branch for the verifier, not five */
	return bits;
}

/* Gives history->ending all the time up to end_ns that nobody has yet. */
__noinline int history_append(u32 cpu, u64 end_ns)
{
	struct cpu_history *history = KEEPS_HISTORY ? array_at(&cpu_histories, cpu) : NULL;

	for (u32 i = 0; history && i < HISTORY_LEVELS; i++) {
		struct history_level *level = &history->levels[i];
		struct cpu_turn *turn = history_turn(level, 0);
		u64 end = end_ns >> history_shift(i);

		if (end <= turn->end)
			break;
		if (holders_differ(&turn->holder, &history->ending.holder)) {
			level->newest++;
			turn = history_turn(level, 0);
			turn->holder = history->ending.holder;
		}
		turn->queue = history->ending.queue;
		turn->end = end;
	}
	return 0;
}

/* A kernel without group scheduling gives a task no way to its queue. */
static __always_inline bool tasks_have_queues(void)
{
	return bpf_core_field_exists(struct sched_entity, cfs_rq);
}

static __always_inline void identify_holder(struct cpu_history *history, struct task_struct *task,
					    u64 now_ns)
{
	struct blame_holder *holder = &history->ending.holder;

	if (!filter_config.pidns && !filter_config.service_hierarchy.id) {
		holder->tgid = task_tgid(task);
		holder->service = service_key_always(task);
		return;
	}

	u32 kernel_tgid = READ_TYPED(task, tgid);
	u64 cgroups = (u64)READ_TYPED(task, cgroups);
	struct recent_holder *recent = &history->recent[kernel_tgid % RECENT_HOLDERS];

	if (recent->kernel_tgid != kernel_tgid || recent->cgroups != cgroups ||
	    now_ns - recent->read_ns > RECENT_LIFE_NS)
		*recent = (struct recent_holder){ cgroups, now_ns, service_key_always(task),
						  kernel_tgid, task_tgid(task) };
	holder->tgid = recent->tgid;
	holder->service = recent->service;
}

static __always_inline void describe_holder(struct cpu_history *history, struct task_struct *task,
					    u64 now_ns)
{
	struct cpu_turn *turn = &history->ending;

	if (!READ_TYPED(task, pid)) {
		*turn = (struct cpu_turn){ .holder.kind = BLAME_IDLE };
		return;
	}

	const u64 *comm = (const u64 *)READ_TYPED(task, group_leader)->comm;

	turn->queue = tasks_have_queues() ? (u64)READ_TYPED(task, se.cfs_rq) : 0;
	turn->holder.kind = BLAME_PROCESS;
	identify_holder(history, task, now_ns);
	if (no_kernel_btf) {
		bpf_probe_read_kernel(turn->holder.comm, sizeof(turn->holder.comm), comm);
	} else {
		turn->holder.comm[0] = comm[0];
		turn->holder.comm[1] = comm[1];
	}
}

/*
 * Says that `holder` has had the CPU until now, and that `next` has it from now on. If the holder's
 * arrival was not seen, it gets only the time that the scheduler's accounts vouch for.
 */
static __always_inline void history_note(u32 cpu, struct task_struct *holder,
					 struct task_struct *next, u64 now_ns, bool has_accounts)
{
	struct cpu_history *history = array_at(&cpu_histories, cpu);

	if (!history)
		return;
	if (history->running != (u64)holder) {
		u64 held_ns = 0;

		if (has_accounts && READ_TYPED(holder, pid))
			held_ns = queue_clock(holder) - READ_TYPED(holder, sched_info.last_arrival);
		history->ending = (struct cpu_turn){};
		history_append(cpu, held_ns < now_ns ? now_ns - held_ns : now_ns);
	}
	describe_holder(history, holder, now_ns);
	history_append(cpu, now_ns);
	history->running = (u64)next;
}
