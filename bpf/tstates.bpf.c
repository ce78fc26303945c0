/*
 * Splits each thread's time into states. A cycle runs from one switch-out to the next, and is
 * booked at its end: the scheduler's accounts give the time on a CPU and in a queue, and the rest
 * goes to the reason for which the thread left the CPU.
 */
#include "bpf/lib/filter.bpf.h"
#include "bpf/lib/iterator.bpf.h"
#include "bpf/lib/sleep_reason.bpf.h"

#define LCB_F_SPIN 1
#define READ_ATTEMPTS 3

#define COMPILER_BARRIER() asm volatile("" ::: "memory")

struct thread_state {
	u64 first_ns; /* 0 unless the thread is followed */
	u64 since_ns; /* the open cycle's start */
	u64 woken_ns; /* 0 while it sleeps */
	/* The scheduler's figures at that start. */
	u64 ran_ns, queued_ns, arrivals, queue_clock_ns;
	/* The group's queue that the thread waits on, and its throttled time before the wait. */
	u64 queue, throttled_ns;
	u64 regs_address;
	u64 wanted_lock;
	u32 reason;
	u32 sequence; /* odd while a cycle is being booked */
	u32 kernel_tid, tgid, tid;
	s64 states_ns[STATE_COUNT];
};

#include "bpf/lib/thread_state.bpf.h"

DEFINE_RING(departures, 1 << 21);

#define THROTTLED_TIME(typed, queue, clock, is_open, now)                                          \
	(READ_FIELD(typed, queue, clock##_time) +                                                  \
	 ((is_open) ? (now)-READ_FIELD(typed, queue, clock) : 0))

/* How long a group's queue on one CPU has been held back by its own limit or an ancestor's. */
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

static __always_inline void note_queue(struct thread_state *thread, struct task_struct *task)
{
	struct cfs_rq *queue = task->se.cfs_rq;

	thread->queue = (u64)queue;
	thread->throttled_ns = throttled_time(queue, true);
}

static __always_inline s64 throttled_since_noted(const struct thread_state *thread,
						 struct task_struct *task)
{
	struct cfs_rq *queue = task->se.cfs_rq;
	u64 noted = thread->queue;

	if (noted == (u64)queue)
		return throttled_time(queue, true) - thread->throttled_ns;
	OPAQUE(noted);
	return throttled_time((struct cfs_rq *)noted, false) - thread->throttled_ns;
}

static __always_inline enum time_state queue_state(struct task_struct *task)
{
	struct cfs_rq *queue = task->se.cfs_rq;

	return bpf_core_field_exists(queue->throttle_count) && queue->throttle_count
		       ? STATE_THROTTLED
		       : STATE_RUNNABLE;
}

/* The wait that the scheduler has not booked yet. */
static __always_inline u64 open_queueing(struct task_struct *task)
{
	u64 since_ns = task->sched_info.last_queued;

	return since_ns ? task->se.cfs_rq->rq->clock - since_ns : 0;
}

static __always_inline bool is_running(const struct thread_state *thread, struct task_struct *task)
{
	return thread->arrivals != task->sched_info.pcount || thread->reason == STATE_ON_CPU;
}

static __always_inline void add_time(s64 *states_ns, u64 state, s64 ns)
{
	OPAQUE(state);
	if (state < STATE_COUNT)
		states_ns[state] += ns;
}

/* Adds what the accounts say of the open cycle. Returns the time that they leave unexplained. */
static __always_inline s64 add_accounts(const struct thread_state *thread, struct task_struct *task,
					u64 now_ns, s64 *states_ns)
{
	s64 queued_ns = task->sched_info.run_delay - thread->queued_ns;
	s64 on_cpu_ns = 0;

	if (is_running(thread, task)) {
		s64 ran_ns = task->se.sum_exec_runtime - thread->ran_ns;
		u64 arrival_ns = task->sched_info.last_arrival;

		OPAQUE(arrival_ns);
		if (thread->reason == STATE_ON_CPU)
			arrival_ns = thread->queue_clock_ns;
		on_cpu_ns = task->se.cfs_rq->rq->clock - arrival_ns;
		/* The kernel did not run this program at some switch, so there were earlier runs.
		 */
		if (task->sched_info.pcount - thread->arrivals > 1)
			on_cpu_ns = ran_ns;
		states_ns[STATE_ON_CPU] += ran_ns;
		/* What the hypervisor took, and interrupts where the kernel times them. */
		states_ns[STATE_OTHER] += on_cpu_ns - ran_ns;
	} else if (thread->woken_ns) {
		queued_ns += open_queueing(task);
	}

	s64 throttled_ns = queued_ns > 0 ? throttled_since_noted(thread, task) : 0;

	if (throttled_ns > 0) {
		if (throttled_ns > queued_ns)
			throttled_ns = queued_ns;
		states_ns[STATE_THROTTLED] += throttled_ns;
		states_ns[STATE_RUNNABLE] -= throttled_ns;
	}
	states_ns[STATE_RUNNABLE] += queued_ns;
	return now_ns - thread->since_ns - on_cpu_ns - queued_ns;
}

/* `state` is the task's, or 0 if it can still run. */
static __always_inline void open_cycle(struct thread_state *thread, struct task_struct *task,
				       u32 state, u64 now_ns)
{
	thread->since_ns = now_ns;
	thread->woken_ns = state ? 0 : now_ns;
	thread->ran_ns = task->se.sum_exec_runtime;
	thread->queued_ns = task->sched_info.run_delay;
	thread->arrivals = task->sched_info.pcount;
	thread->reason =
		state ? sleep_reason(task, state, thread->wanted_lock, &thread->regs_address)
		      : queue_state(task);
	note_queue(thread, task);
}

static __always_inline bool should_follow(struct task_struct *task)
{
	return filter_accepts(task) &&
	       (filter_config.ids != FILTER_IDS_NONE || !task_is_tracer(task, true));
}

/* Begins the record of a thread that should_follow(), if it has none. */
static __always_inline struct thread_state *follow(struct task_struct *task, u32 state, bool on_cpu)
{
	/* A thread outside the tool's PID namespace has no id, and no sweep would visit it. */
	u32 tid = task_state(task) & TASK_DEAD ? 0 : task_tid(task);
	struct thread_state *thread = tid ? thread_state_get(task) : NULL;

	if (!thread || thread->first_ns)
		return thread;

	u64 now_ns = bpf_ktime_get_ns();

	__builtin_memset(thread->states_ns, 0, sizeof(thread->states_ns));
	thread->wanted_lock = 0;
	thread->kernel_tid = task->pid;
	thread->tgid = task_tgid(task);
	thread->tid = tid;
	open_cycle(thread, task, on_cpu ? 0 : state, now_ns);
	if (on_cpu) {
		thread->reason = STATE_ON_CPU;
		thread->queue_clock_ns = task->se.cfs_rq->rq->clock;
	} else if (!state) {
		thread->queued_ns += open_queueing(task);
	}
	COMPILER_BARRIER();
	thread->first_ns = now_ns;
	return thread;
}

static __always_inline struct thread_state *find_followed(struct task_struct *task)
{
	struct thread_state *thread = thread_state_find(task);

	return thread && thread->first_ns ? thread : NULL;
}

/* The totals as they stand now. The thread's own record is left alone. */
static __always_inline void read_totals(const struct thread_state *thread, struct task_struct *task,
					struct thread_reading *out)
{
	u64 now_ns = bpf_ktime_get_ns();

	__builtin_memcpy(out->states_ns, thread->states_ns, sizeof(out->states_ns));

	s64 rest_ns = add_accounts(thread, task, now_ns, out->states_ns);
	s64 slept_ns = thread->woken_ns ? thread->woken_ns - thread->since_ns : rest_ns;

	out->at_ns = now_ns;
	out->current = is_running(thread, task) ? STATE_ON_CPU
		       : thread->woken_ns	? queue_state(task)
						: thread->reason;
	/* The accounts lag, by a tick or by all the time that a CPU has been idle. */
	if (slept_ns > rest_ns)
		slept_ns = rest_ns;
	add_time(out->states_ns, thread->reason, slept_ns);
	add_time(out->states_ns, out->current, rest_ns - slept_ns);
}

static __always_inline void describe(const struct thread_state *thread, struct task_struct *task,
				     struct thread_reading *out)
{
	out->first_ns = thread->first_ns;
	out->user_ticks_ns = task->utime;
	out->kernel_ticks_ns = task->stime;
	out->kernel_tid = thread->kernel_tid;
	out->tgid = thread->tgid;
	out->tid = thread->tid;
	out->is_kernel_thread = task->flags & PF_KTHREAD;
	task_comm(task, out->comm);
	task_comm(task->group_leader, out->process_comm);
}

/* For a thread that the next sweep may not find. */
static __always_inline void send_reading(const struct thread_state *thread,
					 struct task_struct *task, bool is_last)
{
	struct thread_reading reading = { .is_last = is_last };

	read_totals(thread, task, &reading);
	describe(thread, task, &reading);
	if (bpf_ringbuf_output(&departures, &reading, sizeof(reading), BPF_RB_NO_WAKEUP) && is_last)
		loss_add(LOSS_EVENTS, 1);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev)
{
	bool may_leave_filter = filter_config.cgroup_id || filter_config.comm_mask[0];
	bool is_wanted = should_follow(prev);

	if (!is_wanted && !may_leave_filter)
		return 0;

	struct thread_state *thread = find_followed(prev);
	u32 state = preempt ? 0 : task_state(prev);

	if (!thread) {
		if (is_wanted)
			follow(prev, state, false);
		return 0;
	}
	if (!is_wanted || state & TASK_DEAD) {
		send_reading(thread, prev, true);
		thread->first_ns = 0;
		return 0;
	}

	u64 now_ns = bpf_ktime_get_ns();

	thread->sequence++;
	COMPILER_BARRIER();
	add_time(thread->states_ns, thread->reason,
		 add_accounts(thread, prev, now_ns, thread->states_ns));
	open_cycle(thread, prev, state, now_ns);
	COMPILER_BARRIER();
	thread->sequence++;
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct thread_state *thread = should_follow(task) ? find_followed(task) : NULL;

	/* A wakeup can also reach a thread that is already waiting or running. */
	if (thread && !thread->woken_ns && !is_running(thread, task)) {
		thread->woken_ns = bpf_ktime_get_ns();
		note_queue(thread, task);
	}
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_thread, struct task_struct *task)
{
	if (should_follow(task))
		follow(task, 0, false);
	return 0;
}

/* An exec can bring a thread into the filter, and gives it the leader's id. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	struct thread_state *thread = should_follow(task) ? follow(task, 0, true) : NULL;

	if (thread)
		thread->tid = thread->tgid;
	return 0;
}

/* The thread leaves the sweep's list before its last switch, and a report may come between. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	struct thread_state *thread = find_followed(task);

	if (thread)
		send_reading(thread, task, false);
	return 0;
}

SEC("tp_btf/contention_begin")
int BPF_PROG(on_lock_wait, void *lock, unsigned int flags)
{
	struct thread_state *thread = flags & LCB_F_SPIN ? NULL : find_followed(thread_current());

	if (thread)
		thread->wanted_lock = (u64)lock;
	return 0;
}

SEC("tp_btf/contention_end")
int BPF_PROG(on_lock_taken, void *lock)
{
	struct thread_state *thread = thread_state_find(thread_current());

	/* Spin locks are taken and reported in the middle of the wait. */
	if (thread && thread->wanted_lock == (u64)lock)
		thread->wanted_lock = 0;
	return 0;
}

SEC("iter/task")
int read_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);

	if (!task)
		return 0;

	struct thread_state *thread = find_followed(task);
	struct thread_reading reading = {};

	if (!thread && should_follow(task))
		thread = follow(task, task_state(task), task_is_on_cpu(task));
	if (!thread)
		return 0;
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		u32 sequence = thread->sequence & ~1U;

		COMPILER_BARRIER();
		read_totals(thread, task, &reading);
		COMPILER_BARRIER();
		if (thread->sequence == sequence)
			break;
	}
	describe(thread, task, &reading);
	if (!reading.first_ns) /* it has just departed */
		return 0;
	/* It left the filter without a switch. */
	if (!should_follow(task)) {
		reading.is_last = true;
		thread->first_ns = 0;
	}
	iterator_write(ctx, &reading, sizeof(reading));
	return 0;
}
