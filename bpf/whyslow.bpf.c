/* The flight recorder. libtrace/path/recorder.c reads it when a span has been slow. */
#include "bpf/lib/path/wait_records.bpf.h"

#include "bpf/abi/path/trigger.h"
#include "bpf/lib/path/socket_edges.bpf.h"

/* A process that has a CPU for less is not named as its holder. */
#define MIN_TURN_NS 250000

struct trigger command_span;
volatile struct wanted_sleeper wanted_sleeper;

static __noinline void turn_note(struct task_struct *task, u64 since_ns, u64 now_ns)
{
	union slot slot = {};

	slot.record.ns = now_ns;
	slot.record.kind = RECORD_TURN;
	record_name(&slot.record, task, true);
	slot.record.turn.since_ns = since_ns;
	slot.record.turn.cpu = bpf_get_smp_processor_id();
	lane_write(LANE_NOTES, &slot);
}

static __noinline void edge_note(struct task_struct *task, u64 now_ns)
{
	union slot slot = {};

	record_name(&slot.record, task, true);
	wait_describe_edge(&slot.record, slot.record.run, now_ns);
	lane_write(LANE_LONG_WAITS, &slot);
}

/* Switches between the threads of one process do not end its turn, unless one waited for long. */
static __always_inline void turn_pass(struct recorder_cpu *cpu, struct task_struct *prev,
				      struct task_struct *next, u64 now_ns)
{
	u32 tgid = READ_TYPED(prev, tgid);

	if (tgid == (u32)READ_TYPED(next, tgid) && !cpu->long_wait_ns)
		return;
	now_ns = now_ns ?: bpf_ktime_get_ns();
	if (tgid && tgid == cpu->turn_tgid && now_ns - cpu->turn_began_ns >= MIN_TURN_NS)
		turn_note(prev, cpu->turn_began_ns, now_ns);
	cpu->turn_began_ns = now_ns;
	cpu->turn_tgid = READ_TYPED(next, tgid);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	struct recorder_cpu *cpu = recorder_cpu();
	struct thread_state *out = waits_follow(prev) ? thread_state_get(prev) : NULL;
	struct thread_state *in = waits_follow(next) ? thread_state_find(next) : NULL;
	u64 now_ns = 0;

	if (!cpu)
		return 0;
	if (out) {
		u32 state = preempt ? 0 : task_state(prev);

		now_ns = bpf_ktime_get_ns();
		if (state & TASK_DEAD)
			edge_note(prev, now_ns);
		else
			thread_leaves(out, prev, state, now_ns);
	}
	cpu->long_wait_ns = 0;
	if (in) {
		now_ns = now_ns ?: bpf_ktime_get_ns();
		if (wait_end(in, next, now_ns))
			cpu->long_wait_ns = now_ns;
	}
	turn_pass(cpu, prev, next, now_ns);
	return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct thread_state *thread = waits_follow(task) ? thread_state_get(task) : NULL;

	if (thread)
		thread_wakes(thread, task);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_thread, struct task_struct *task)
{
	struct thread_state *thread = waits_follow(task) ? thread_state_get(task) : NULL;

	if (!thread)
		return 0;
	wait_open(&thread->wait, task, SINCE_UNKNOWN, TASK_UNINTERRUPTIBLE);
	thread->is_new = true;
	thread_wakes(thread, task);
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_move, struct task_struct *task, int cpu)
{
	struct thread_state *thread = recorder_config.has_accounts ? thread_state_find(task) : NULL;

	if (thread && thread->throttling.queue)
		throttling_move(&thread->throttling, READ_TYPED(task, se.cfs_rq), cpu);
	return 0;
}

static __noinline void stack_note(const struct task_stack_ids *ids, enum record_kind kind, u64 ns)
{
	union slot slot = {};

	slot.record.ns = ns;
	slot.record.kind = kind;
	record_name(&slot.record, current_task_untyped(), false);
	slot.record.stack.kernel = ids->kernel;
	slot.record.stack.user = ids->user;
	lane_write(LANE_NOTES, &slot);
}

/* Past the budget, a wait must be as long as the overdraft to get a stack. */
static __always_inline int wait_take_stack(void *ctx, enum stack_origin origin, u64 length_ns,
					   u64 ns)
{
	struct cpu_waits *cpu = array_at(&cpu_waits, 0);
	u64 began_ns = bpf_ktime_get_ns();
	struct task_stack_ids ids;

	if (!cpu || began_ns + length_ns < cpu->budget.paid_until_ns)
		return 0;
	if (stack_take(ctx, &ids, origin))
		stack_note(&ids, RECORD_STACK, ns);
	wait_charge(cpu, began_ns);
	return 0;
}

static __always_inline int resume(void *ctx, enum stack_origin origin)
{
	struct recorder_cpu *cpu = recorder_cpu();
	u64 ns = cpu ? cpu->long_wait_ns : 0;

	if (!ns)
		return 0;
	cpu->long_wait_ns = 0;

	const struct thread_state *thread = thread_state_find(thread_current());

	/* After a switch with no program, the mark may be another thread's. */
	if (!thread || thread->resumed_ns != ns)
		return 0;
	return wait_take_stack(ctx, origin, thread->waited_ns, ns);
}

/* User space loads one of these three. */
SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_resume)
{
	struct task_struct *task =
		no_kernel_btf ? current_task_untyped() : bpf_get_current_task_btf();
	struct thread_state *thread = waits_follow(task) ? thread_state_find(task) : NULL;

	if (!thread)
		return 0;
	/* Some kernels now and then run no sched_switch program for a switch. */
	if (thread->wait.since_ns) {
		struct recorder_cpu *cpu = recorder_cpu();
		u64 now_ns = bpf_ktime_get_ns();

		if (cpu && wait_end(thread, task, now_ns))
			cpu->long_wait_ns = now_ns;
	}
	return resume(ctx, STACK_FROM_PROBE);
}

SEC("kprobe")
int on_resume_kprobe(void *ctx)
{
	return resume(ctx, STACK_FROM_CALLER);
}

/*
 * The wait's length is not known yet, so that of the last stands in, though a preemption says
 * nothing of a sleep. It runs after on_switch.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_leave, bool preempt, struct task_struct *prev)
{
	const struct thread_state *thread = waits_follow(prev) ? thread_state_find(prev) : NULL;

	if (!thread || !wait_is_open(&thread->wait, prev))
		return 0;

	u64 likely_ns = thread->wait.preempted ? thread->waited_ns : thread->slept_ns;

	return wait_take_stack(ctx, STACK_FROM_PROBE, likely_ns, thread->wait.since_ns);
}

SEC("perf_event")
int on_sample(void *ctx)
{
	struct task_stack_ids ids;

	if (!filter_accepts_current() || task_is_tracer(current_task_untyped(), false))
		return 0;
	if (!stack_take(ctx, &ids, STACK_FROM_INTERRUPT))
		ids.kernel = ids.user = 0;
	stack_note(&ids, RECORD_SAMPLE, bpf_ktime_get_ns());
	return 0;
}

/* These two time a command. It joins the target in the middle of a run. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	if (task_tgid(task) != filter_config.command_tgid || command_span.began_ns)
		return 0;
	command_span.began_ns = command_span.read_ns = bpf_ktime_get_ns();
	command_span.tgid = command_span.tid = filter_config.command_tgid;
	command_span.service = service_key(task);
	edge_note(task, command_span.began_ns);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	if (task_tgid(task) != filter_config.command_tgid || READ_TYPED(task, signal, live.counter))
		return 0;
	command_span.tid = task_tid(task);
	command_span.run = task_switches(task);
	command_span.has_run = true;
	command_span.end_ns = bpf_ktime_get_ns();
	return 0;
}

/* Writes a record for what each thread is in the middle of, as if that ended now. */
SEC("iter/task")
int snapshot_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);
	union slot slot = {};
	struct record *record = &slot.record;

	if (!task || READ_TYPED(task, exit_state) || !waits_follow(task))
		return 0;

	struct thread_state *thread = thread_state_find(task);

	record->ns = bpf_ktime_get_ns();
	if (task_is_on_cpu(task)) {
		record_name(record, task, true);
		wait_describe_edge(record, record->run + 1, record->ns);
	} else if (thread) {
		wait_describe(record, thread, task);
		if (!thread->wait.preempted && task_state(task) & ~TASK_WAKING) {
			record->waker = WAKER_NONE_YET;
			record->wait.woken_ns = record->ns;
		}
		iterator_write(ctx, &slot, sizeof(slot));
		wait_detail(record, thread, task, NO_CPU);
	} else {
		return 0;
	}
	iterator_write(ctx, &slot, sizeof(slot));
	return 0;
}

SEC("iter/task")
int sweep_sleeper(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);

	if (!task || task_tid(task) != wanted_sleeper.tid || task_is_on_cpu(task) ||
	    (u32)task_switches(task) != wanted_sleeper.run)
		return 0;

	const struct thread_state *thread = thread_state_find(task);

	if (thread)
		sweep_report(ctx, task, &thread->wait, 1);
	return 0;
}
