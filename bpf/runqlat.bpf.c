/*
 * Times each wait for a CPU. One program does it from the scheduler's own accounts. Where the
 * kernel keeps none, three others take timestamps instead.
 */
#define HIST_NEVER_INTERRUPTED

#include "bpf/abi/runqlat.h"
#include "bpf/lib/filter.bpf.h"
#include "bpf/lib/hist.bpf.h"
#include "bpf/lib/iterator.bpf.h"

struct thread_state {
	union {
		u64 run_delay_ns; /* from the accounts: the total, once the last wait is in it */
		u64 queued_ns;	  /* from timestamps: 0 unless the thread waits */
	};
	u64 arrivals; /* from the accounts: their count, at the same moment */
};

#include "bpf/lib/thread_state.bpf.h"

const volatile enum runqlat_grouping grouping;

static __always_inline void record_wait(struct task_struct *task, u64 ns)
{
	const void *name = NULL;
	u64 group = 0;

	if (grouping == RUNQLAT_BY_PROCESS) {
		group = task_tgid(task);
		name = READ_TYPED(task, group_leader)->comm;
	} else if (grouping == RUNQLAT_BY_THREAD) {
		group = task_tid(task);
		name = task->comm;
	} else if (grouping == RUNQLAT_BY_PIDNS) {
		struct upid *id = task_innermost_id(task);

		group = BPF_CORE_READ(id, ns, ns.inum);
	} else if (grouping == RUNQLAT_BY_CGROUP) {
		group = READ_TYPED(task, cgroups, dfl_cgrp, kn, id);
	}
	hist_record(group, name, ns);
}

/*
 * Some kernels now and then run no program for a switch, which shows as a gap in the count. One
 * such wait can be had from the total. Under a filter that threads leave and rejoin, a longer gap
 * is no loss.
 */
static __always_inline void catch_up(struct task_struct *task, u64 missed, u64 missed_ns)
{
	if (missed == 1)
		record_wait(task, missed_ns);
	else if (!filter_config.cgroup_id && !filter_config.comm_mask[0])
		loss_add(LOSS_UNPAIRED, missed);
}

/* The scheduler books this same wait just after the tracepoint. */
SEC("tp_btf/sched_switch")
int BPF_PROG(read_accounts, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	if (!filter_accepts(next))
		return 0;

	u64 queued_ns = READ_TYPED(next, sched_info.last_queued);

	if (!queued_ns)
		return 0;

	u64 wait_ns = READ_TYPED(next, se.cfs_rq, rq, clock) - queued_ns;
	u64 run_delay_ns = READ_TYPED(next, sched_info.run_delay);
	u64 arrivals = READ_TYPED(next, sched_info.pcount);
	struct thread_state *state = thread_state_get(next);

	/*
	 * Moving to another CPU's queue books the wait so far and starts the clock again. That part
	 * is the total's growth since the last wait, provided that we saw that one.
	 */
	if (state) {
		u64 moved_ns = state->arrivals == arrivals ? run_delay_ns - state->run_delay_ns : 0;

		if (state->arrivals && state->arrivals < arrivals && is_recording())
			catch_up(next, arrivals - state->arrivals,
				 run_delay_ns - state->run_delay_ns);
		state->run_delay_ns = run_delay_ns + wait_ns;
		state->arrivals = arrivals + 1;
		wait_ns += moved_ns;
	}
	if (is_recording())
		record_wait(next, wait_ns);
	return 0;
}

/* Runs once at the start, so that a thread's first wait is whole too. */
SEC("iter/task")
int open_accounts(struct bpf_iter__task *context)
{
	struct task_struct *task = iterator_task(context);

	if (!task || !filter_accepts(task))
		return 0;

	struct thread_state *state = thread_state_get(task);

	/* The count first: if the thread runs between the two reads, the pair is not used. */
	if (state && !state->arrivals) {
		state->arrivals = READ_TYPED(task, sched_info.pcount);
		asm volatile("" ::: "memory");
		state->run_delay_ns = READ_TYPED(task, sched_info.run_delay);
	}
	return 0;
}

static __always_inline void begin_wait(struct task_struct *task, bool was_running)
{
	if (!filter_accepts(task))
		return;

	struct thread_state *state = thread_state_get(task);

	/* A wakeup can also reach a thread that is already waiting. */
	if (state && (was_running || !state->queued_ns))
		state->queued_ns = bpf_ktime_get_ns();
	else if (!state && is_recording())
		loss_add(LOSS_UNPAIRED, 1);
}

/* Returns when the wait began, or 0. */
static __always_inline u64 end_wait(struct task_struct *task)
{
	struct thread_state *state = thread_state_find(task);
	u64 queued_ns = state ? state->queued_ns : 0;

	if (state)
		state->queued_ns = 0;
	return queued_ns;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(stamp_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	if (preempt || !task_state(prev))
		begin_wait(prev, true);
	else /* a wakeup may have reached it while it still ran */
		end_wait(prev);

	u64 queued_ns = end_wait(next);

	if (queued_ns && is_recording())
		record_wait(next, bpf_ktime_get_ns() - queued_ns);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(stamp_wakeup, struct task_struct *task)
{
	begin_wait(task, false);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(stamp_new_task, struct task_struct *task)
{
	begin_wait(task, false);
	return 0;
}
