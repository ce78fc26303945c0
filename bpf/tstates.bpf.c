/*
 * Splits each thread's time into states. A cycle runs from one switch-out to the next, and is
 * booked at its end: the scheduler's accounts give the time on a CPU and in a queue, and the rest
 * goes to the reason for which the thread left the CPU.
 */
#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/kern/iterator.bpf.h"
#include "bpf/lib/sched/sched_accounts.bpf.h"
#include "bpf/lib/sched/sleep_reason.bpf.h"

#define LCB_F_SPIN 1
#define DEPARTURE_BYTES (1 << 21)
#define READ_ATTEMPTS 3
#define CLOCK_OFFSET_LIFE_NS 1000000

#define COMPILER_BARRIER() asm volatile("" ::: "memory")

struct thread_state {
	u64 first_ns;		     /* 0 unless the thread is followed */
	u64 since_ns;		     /* the open cycle's start */
	struct sched_accounts start; /* its queueing and throttling are those at the wakeup */
	u64 switches;		     /* at the start */
	u64 clock_offset_ns;	     /* the monotonic clock's lead over the run queue's */
	u64 offset_taken_ns;	     /* on the run queue's clock */
	u64 offset_queue;
	u64 regs_address;
	u64 wanted_lock;
	u32 reason;
	u32 sequence; /* odd while a cycle is being booked */
	u32 kernel_tid, tgid, tid;
	bool is_frozen;
	s64 states_ns[STATE_COUNT];
};

#include "bpf/lib/kern/thread_state.bpf.h"

DEFINE_RING(departures, DEPARTURE_BYTES);

static __always_inline enum time_state queue_state(struct task_struct *task)
{
	return queue_is_throttled(READ_TYPED(task, se.cfs_rq)) ? STATE_THROTTLED : STATE_RUNNABLE;
}

static __always_inline bool left_to_sleep(const struct thread_state *thread)
{
	return thread->reason != STATE_ON_CPU && thread->reason != STATE_RUNNABLE &&
	       thread->reason != STATE_THROTTLED;
}

/* Reading the monotonic clock is slow, so a thread that switches often goes by its queue's. */
static __always_inline u64 time_of_switch(struct thread_state *thread,
					  const struct sched_accounts *now)
{
	if (now->throttling.queue != thread->offset_queue ||
	    now->clock_ns - thread->offset_taken_ns > CLOCK_OFFSET_LIFE_NS) {
		thread->clock_offset_ns = bpf_ktime_get_ns() - now->clock_ns;
		thread->offset_taken_ns = now->clock_ns;
		thread->offset_queue = now->throttling.queue;
	}
	return now->clock_ns + thread->clock_offset_ns;
}

/* In the open cycle. The accounts miss the return of a thread preempted on its way to sleep. */
static __always_inline bool has_run(const struct thread_state *thread, struct task_struct *task)
{
	return thread->reason == STATE_ON_CPU || thread->switches != task_switches(task) ||
	       thread->start.arrivals != READ_TYPED(task, sched_info.pcount) ||
	       (thread->start.ran_ns != READ_TYPED(task, se.sum_exec_runtime) &&
		!left_to_sleep(thread));
}

static __always_inline bool is_asleep(const struct thread_state *thread, struct task_struct *task,
				      u32 state)
{
	return state && left_to_sleep(thread) && !has_run(thread, task);
}

static __always_inline void add_time(s64 *states_ns, u64 state, s64 ns)
{
	OPAQUE(state);
	if (state < STATE_COUNT)
		states_ns[state] += ns;
}

/* How long the open cycle has had a CPU. `turns` is how many it has begun. */
static __always_inline s64 time_on_cpu(const struct thread_state *thread, struct task_struct *task,
				       const struct sched_accounts *now, u64 turns)
{
	u64 arrival_ns = READ_TYPED(task, sched_info.last_arrival);

	OPAQUE(arrival_ns);
	if (turns == 1 && thread->reason == STATE_ON_CPU)
		return now->clock_ns - thread->start.clock_ns;
	if (turns == 1 && now->arrivals - thread->start.arrivals == 1)
		return now->clock_ns - arrival_ns;
	/* The accounts missed the arrival, or the kernel did not run this program at a switch. */
	return now->ran_ns - thread->start.ran_ns;
}

/* Adds what the accounts say of the open cycle. Returns the time that they explain. */
static __always_inline s64 add_accounts(const struct thread_state *thread, struct task_struct *task,
					const struct sched_accounts *now, u64 turns, s64 *states_ns)
{
	const struct sched_accounts *start = &thread->start;
	s64 queued_ns = now->queued_ns - start->queued_ns;
	s64 on_cpu_ns = 0;

	if (turns) {
		s64 ran_ns = now->ran_ns - start->ran_ns;

		on_cpu_ns = time_on_cpu(thread, task, now, turns);
		states_ns[STATE_ON_CPU] += ran_ns;
		/* What the hypervisor took, and interrupts where the kernel times them. */
		states_ns[STATE_OTHER] += on_cpu_ns - ran_ns;
	}
	/* It could run all along, whatever the accounts say. */
	if (turns <= 1 && (thread->reason == STATE_RUNNABLE || thread->reason == STATE_THROTTLED))
		queued_ns = now->clock_ns - start->clock_ns - on_cpu_ns;

	s64 throttled_ns =
		queued_ns > 0 ? throttled_between(&start->throttling, &now->throttling) : 0;

	if (throttled_ns > 0) {
		if (throttled_ns > queued_ns)
			throttled_ns = queued_ns;
		states_ns[STATE_THROTTLED] += throttled_ns;
		states_ns[STATE_RUNNABLE] -= throttled_ns;
	}
	states_ns[STATE_RUNNABLE] += queued_ns;
	return on_cpu_ns + queued_ns;
}

/* `state` is the task's, or 0 if it can still run. */
static __always_inline void open_cycle(struct thread_state *thread, struct task_struct *task,
				       u32 state, const struct sched_accounts *now, u64 now_ns)
{
	thread->since_ns = now_ns;
	thread->start = *now;
	thread->switches = task_switches(task);
	thread->is_frozen = state & TASK_FROZEN;
	thread->reason =
		state ? sleep_reason(task, state, thread->wanted_lock, &thread->regs_address)
		      : queue_state(task);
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

	struct sched_accounts now = sched_accounts(task);
	u64 now_ns = bpf_ktime_get_ns();

	__builtin_memset(thread->states_ns, 0, sizeof(thread->states_ns));
	thread->wanted_lock = 0;
	thread->kernel_tid = READ_TYPED(task, pid);
	thread->tgid = task_tgid(task);
	thread->tid = tid;
	thread->offset_taken_ns = 0;
	if (!on_cpu && !state)
		now.queued_ns += unbooked_wait(task, now.clock_ns);
	open_cycle(thread, task, on_cpu ? 0 : state, &now, now_ns);
	if (on_cpu)
		thread->reason = STATE_ON_CPU;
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
					u32 state, bool is_leaving, struct thread_reading *out)
{
	struct sched_accounts now = sched_accounts(task);
	u64 turns = 0;

	out->at_ns = bpf_ktime_get_ns();
	if (has_run(thread, task)) {
		out->current = STATE_ON_CPU;
		turns = task_switches(task) - thread->switches +
			(!is_leaving && task_is_on_cpu(task));
	} else if (!left_to_sleep(thread) || !state) {
		out->current = queue_state(task);
		now.queued_ns += unbooked_wait(task, now.clock_ns);
	} else {
		out->current = thread->reason;
		now.queued_ns = thread->start.queued_ns;
	}
	__builtin_memcpy(out->states_ns, thread->states_ns, sizeof(out->states_ns));

	s64 rest_ns = out->at_ns - thread->since_ns -
		      add_accounts(thread, task, &now, turns, out->states_ns);
	s64 slept_ns = left_to_sleep(thread) ? rest_ns - accounts_lag(&now) : 0;

	if (slept_ns < 0)
		slept_ns = 0;
	add_time(out->states_ns, thread->reason, slept_ns);
	add_time(out->states_ns, out->current, rest_ns - slept_ns);
}

static __always_inline void describe(const struct thread_state *thread, struct task_struct *task,
				     struct thread_reading *out)
{
	out->first_ns = thread->first_ns;
	out->user_ticks_ns = READ_TYPED(task, utime);
	out->kernel_ticks_ns = READ_TYPED(task, stime);
	out->kernel_tid = thread->kernel_tid;
	out->service = service_key(task);
	out->tgid = thread->tgid;
	out->tid = thread->tid;
	out->is_exiting = READ_TYPED(task, flags) & PF_EXITING;
	out->is_kernel_thread = READ_TYPED(task, flags) & PF_KTHREAD;
	task_comm(task, out->comm);
	task_comm(READ_TYPED(task, group_leader), out->process_comm);
}

/* For a thread that the next sweep may not find. */
static __always_inline void send_reading(const struct thread_state *thread,
					 struct task_struct *task, bool is_last)
{
	struct thread_reading reading = { .is_last = is_last };
	bool is_filling = bpf_ringbuf_query(&departures, BPF_RB_AVAIL_DATA) > DEPARTURE_BYTES / 4;

	read_totals(thread, task, task_state(task), is_last, &reading);
	describe(thread, task, &reading);
	if (bpf_ringbuf_output(&departures, &reading, sizeof(reading),
			       is_filling && is_last ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) &&
	    is_last)
		loss_add(LOSS_EVENTS, 1);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev)
{
	bool is_wanted = should_follow(prev);

	if (!is_wanted && !filter_can_be_left())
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

	struct sched_accounts now = sched_accounts(prev);
	u64 now_ns = time_of_switch(thread, &now);

	thread->sequence++;
	COMPILER_BARRIER();

	u64 turns = task_switches(prev) - thread->switches;
	s64 explained_ns = add_accounts(thread, prev, &now, turns, thread->states_ns);

	add_time(thread->states_ns, thread->reason, now_ns - thread->since_ns - explained_ns);
	open_cycle(thread, prev, state, &now, now_ns);
	COMPILER_BARRIER();
	thread->sequence++;
	return 0;
}

/*
 * Throttling that a thread slept through did not hold it back, and what the accounts made of its
 * sleep was no wait: see sleeper_lingers().
 */
SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct thread_state *thread = should_follow(task) ? find_followed(task) : NULL;

	/* A wakeup can also reach a thread that is already waiting or running. */
	if (!thread || !left_to_sleep(thread) || has_run(thread, task))
		return 0;
	thread->start.throttling = throttling_of(READ_TYPED(task, se.cfs_rq));
	thread->start.queued_ns = queued_so_far(task);
	return 0;
}

/* A thread that is moved while it waits can be throttled in either queue. */
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_move, struct task_struct *task, int cpu)
{
	bool may_wait = !(task_state(task) & TASK_WAKING) && should_follow(task);
	struct thread_state *thread = may_wait ? find_followed(task) : NULL;

	if (thread)
		throttling_move(&thread->start.throttling, READ_TYPED(task, se.cfs_rq), cpu);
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

/* From Linux 6.1, cgroup v1 freezes and thaws a sleeper where it lies, with no event. */
static __always_inline void note_freezing(struct thread_state *thread, struct task_struct *task,
					  u32 state)
{
	if (thread->is_frozen == !!(state & TASK_FROZEN) || state & TASK_WAKING ||
	    !is_asleep(thread, task, state))
		return;

	u64 now_ns = bpf_ktime_get_ns();

	add_time(thread->states_ns, thread->reason, now_ns - thread->since_ns);
	thread->since_ns = now_ns;
	thread->is_frozen = !thread->is_frozen;
	thread->reason = sleep_reason(task, state, thread->wanted_lock, &thread->regs_address);
}

SEC("iter/task")
int find_frozen(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);
	struct thread_state *thread = task ? find_followed(task) : NULL;

	if (thread)
		note_freezing(thread, task, task_state(task));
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
	u32 state = task_is_runnable(task) ? 0 : task_state(task);

	if (!thread && should_follow(task))
		thread = follow(task, state, task_is_on_cpu(task));
	if (!thread)
		return 0;
	note_freezing(thread, task, state);
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		u32 sequence = thread->sequence & ~1U;

		COMPILER_BARRIER();
		read_totals(thread, task, state, false, &reading);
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
