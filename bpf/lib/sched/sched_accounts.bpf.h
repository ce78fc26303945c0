/* What the scheduler has booked for a typed task: time on a CPU, in a queue, and throttled. */
#pragma once

#include "bpf/lib/kern/task.bpf.h"

/* How long a group's queue on one CPU has been held back by its own limit or an ancestor's. */
struct throttling {
	u64 queue; /* the address of its struct cfs_rq */
	u64 total_ns;
};

struct sched_accounts {
	u64 clock_ns;			 /* of the task's run queue */
	u64 ran_ns, queued_ns, arrivals; /* as in /proc/PID/schedstat */
	struct throttling throttling;
};

#define THROTTLED_TIME(typed, queue, clock, is_open, now)                                          \
	(READ_FIELD(typed, queue, clock##_time) +                                                  \
	 ((is_open) ? (now)-READ_FIELD(typed, queue, clock) : 0))

static __always_inline u64 throttled_time(struct cfs_rq *queue, bool typed)
{
	struct rq *rq = READ_FIELD(typed, queue, rq);

	if (bpf_core_field_exists(queue->throttled_clock_self))
		return THROTTLED_TIME(typed, queue, throttled_clock_self,
				      READ_FIELD(typed, queue, throttled_clock_self),
				      READ_FIELD(typed, rq, clock));
	if (!bpf_core_field_exists(queue->throttle_count))
		return 0;

	bool is_open = READ_FIELD(typed, queue, throttle_count);

	if (bpf_core_field_exists(queue->throttled_clock_pelt))
		return THROTTLED_TIME(typed, queue, throttled_clock_pelt, is_open,
				      READ_FIELD(typed, rq, clock_pelt) -
					      READ_FIELD(typed, rq, lost_idle_time));
	return THROTTLED_TIME(typed, queue, throttled_clock_task, is_open,
			      READ_FIELD(typed, rq, clock_task));
}

static __always_inline struct throttling throttling_of(struct cfs_rq *queue)
{
	return (struct throttling){ (u64)queue, throttled_time(queue, true) };
}

/* Of the earlier queue, even if the task has since moved. */
static __always_inline s64 throttled_between(const struct throttling *earlier,
					     const struct throttling *later)
{
	u64 queue = earlier->queue;

	if (queue == later->queue)
		return later->total_ns - earlier->total_ns;
	OPAQUE(queue);
	return throttled_time((struct cfs_rq *)queue, false) - earlier->total_ns;
}

/* Carries a count that began on `from` over to the same group's queue on another CPU. */
static __always_inline void throttling_move(struct throttling *start, struct cfs_rq *from, u32 cpu)
{
	struct task_group *group = BPF_CORE_READ(from, tg);
	struct cfs_rq *to =
		(void *)read_kernel_word((u64)BPF_CORE_READ(group, cfs_rq) + cpu * sizeof(void *));

	/* Kernels with no such array throttle a thread only as it runs, so never after a move. */
	if (!to || BPF_CORE_READ(to, tg) != group)
		return;

	struct throttling now = throttling_of(from);

	start->total_ns = throttled_time(to, false) - throttled_between(start, &now);
	start->queue = (u64)to;
}

static __always_inline bool queue_is_throttled(struct cfs_rq *queue)
{
	return bpf_core_field_exists(queue->throttle_count) && READ_TYPED(queue, throttle_count);
}

static __always_inline struct sched_accounts sched_accounts(struct task_struct *task)
{
	struct cfs_rq *queue = READ_TYPED(task, se.cfs_rq);

	return (struct sched_accounts){ .clock_ns = READ_TYPED(queue, rq, clock),
					.ran_ns = READ_TYPED(task, se.sum_exec_runtime),
					.queued_ns = READ_TYPED(task, sched_info.run_delay),
					.arrivals = READ_TYPED(task, sched_info.pcount),
					.throttling = throttling_of(queue) };
}

/* A wait in a queue is booked only when it ends. */
static __always_inline u64 unbooked_wait(struct task_struct *task, u64 clock_ns)
{
	u64 since_ns = READ_TYPED(task, sched_info.last_queued);

	return since_ns ? clock_ns - since_ns : 0;
}

static __always_inline u64 queue_clock(struct task_struct *task)
{
	return READ_TYPED(task, se.cfs_rq, rq, clock);
}

static __always_inline u64 queued_so_far(struct task_struct *task)
{
	return READ_TYPED(task, sched_info.run_delay) + unbooked_wait(task, queue_clock(task));
}

static __always_inline bool sleepers_can_linger(void)
{
	return bpf_core_field_exists(struct sched_entity, sched_delayed);
}

/*
 * From Linux 6.12 a thread that goes to sleep can stay in its queue for a while. If it is moved to
 * another meanwhile, the accounts take the rest of its sleep for a wait.
 */
static __always_inline bool sleeper_lingers(struct task_struct *task)
{
	return sleepers_can_linger() && READ_TYPED(task, se.sched_delayed);
}

/* Its state can say otherwise, if it was preempted on its way to sleep. */
static __always_inline bool task_is_runnable(struct task_struct *task)
{
	return !task_state(task) ||
	       (BPF_CORE_READ_BITFIELD_PROBED(task, on_rq) && !sleeper_lingers(task));
}

/* Another CPU's clock can be behind this one's by a tick, or by all the time that it has idled. */
static __always_inline u64 accounts_lag(const struct sched_accounts *accounts)
{
	struct task_struct *current = current_task_untyped();
	u64 own_clock_ns = BPF_CORE_READ(current, se.cfs_rq, rq, clock);

	return own_clock_ns > accounts->clock_ns ? own_clock_ns - accounts->clock_ns : 0;
}
