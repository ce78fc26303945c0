/*
 * Pairs each start with its end, on one thread or CPU. A kernel function's call is known by its
 * frame's address, so one whose return probe found no room cannot shift the others.
 */
#pragma once

#include "bpf/lib/probe/probe_values.bpf.h"

#define MAX_CALL_DEPTH 64
#define MAX_OUTER_CALLS 8192
/* Kernel frames further apart than this are on different stacks, such as an interrupt's. */
#define KERNEL_STACK_BYTES 16384

struct call {
	u64 start_ns; /* on the thread's clock; 0 for a call that does not count */
	u64 frame;
	u32 function;
	u32 missed_switches; /* the thread's, when it began */
	struct probe_values values;
};

struct thread_state {
	u32 depth;
	u32 missed_switches;
	u64 off_cpu_ns, switched_out_ns;
	struct call innermost;
};

#include "bpf/lib/kern/thread_state.bpf.h"

struct outer_key {
	u64 task, depth;
};

DEFINE_MAP(outer_calls, BPF_MAP_TYPE_HASH, struct outer_key, struct call, MAX_OUTER_CALLS, 0);
DEFINE_MAP(cpu_calls, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct thread_state, 1, 0);

static __always_inline struct thread_state *calls_find(void)
{
	if (probe_config.pairing == PAIR_CPU)
		return array_at(&cpu_calls, 0);
	return thread_state_find(thread_current());
}

/* A running thread that is still marked as switched out came back without our program being run. */
static __always_inline void calls_note_running(struct thread_state *calls)
{
	if (probe_config.on_cpu_only && calls->switched_out_ns) {
		calls->missed_switches++;
		calls->switched_out_ns = 0;
	}
}

static __always_inline u64 calls_clock_ns(struct thread_state *calls)
{
	calls_note_running(calls);
	return bpf_ktime_get_ns() - calls->off_cpu_ns;
}

static __always_inline void calls_pop(struct thread_state *calls)
{
	if (!--calls->depth)
		return;

	struct outer_key key = { bpf_get_current_task(), calls->depth };
	struct call *outer = bpf_map_lookup_elem(&outer_calls, &key);

	if (outer)
		calls->innermost = *outer;
	else
		calls->depth = 0;
	bpf_map_delete_elem(&outer_calls, &key);
}

/* Gives up the innermost call if it is deeper than `frame`. Global, to be verified only once. */
__noinline int calls_drop_if_dead(u64 frame)
{
	struct thread_state *calls = calls_find();

	if (!calls || !calls->depth || calls->innermost.frame >= frame)
		return false;
	if (frame - calls->innermost.frame >= KERNEL_STACK_BYTES)
		return false;
	if (calls->innermost.start_ns)
		loss_add(LOSS_UNPAIRED, 1);
	calls_pop(calls);
	return true;
}

static __always_inline void calls_unwind_to(struct thread_state *calls, u64 frame)
{
	if (!calls->depth || calls->innermost.frame >= frame)
		return;
	for (int i = 0; i < MAX_CALL_DEPTH && calls_drop_if_dead(frame); i++)
		;
}

/* Makes `innermost` free for a new call. */
static __always_inline bool calls_push(struct thread_state *calls, u64 frame, u64 function)
{
	const struct call *last = &calls->innermost;

	if (probe_config.pairing == PAIR_RETURN)
		calls_unwind_to(calls, frame);
	/* Another function in the same frame is a tail call, and both will return. */
	if (calls->depth && (probe_config.pairing != PAIR_RETURN ||
			     (last->frame == frame && last->function == function))) {
		if (last->start_ns)
			loss_add(LOSS_UNPAIRED, 1);
		return true;
	}

	struct outer_key key = { bpf_get_current_task(), calls->depth };

	if (calls->depth >= MAX_CALL_DEPTH ||
	    (calls->depth && bpf_map_update_elem(&outer_calls, &key, last, BPF_ANY)))
		return false;
	calls->depth++;
	return true;
}

/* A call that does not count is kept too, so that its end is not taken for an outer call's. */
static __noinline void call_begin(u64 context, const struct probe_site *site, u64 frame,
				  bool counts)
{
	struct thread_state *calls = calls_find();

	if (!calls && counts)
		calls = thread_state_get(thread_current());
	if (!calls || (!counts && !calls->depth && !probe_config.max_level)) {
		if (counts)
			loss_add(LOSS_UNPAIRED, 1);
		return;
	}

	bool has_room = calls_push(calls, frame, site->function);
	struct call *call = &calls->innermost;

	if (probe_config.max_level && calls->depth + !has_room > probe_config.max_level)
		counts = false;
	if (!has_room) {
		if (counts)
			loss_add(LOSS_UNPAIRED, 1);
		return;
	}
	call->frame = frame;
	call->function = site->function;
	call->values.unreadable = 0;
	if (counts && probe_config.column_count)
		probe_read_columns(context, site, &call->values);
	call->start_ns = counts ? calls_clock_ns(calls) : 0;
	call->missed_switches = calls->missed_switches;
}

/* What a tool is told of an event, or of a finished call. */
struct probe_hit {
	const struct probe_site *site;
	u64 function;
	u64 duration_ns;
	struct probe_values values;
};

static __noinline bool call_end(const struct probe_site *site, u64 frame, struct probe_hit *hit)
{
	struct thread_state *calls = calls_find();

	if (!calls || !calls->depth)
		return false;

	const struct call *call = &calls->innermost;
	u64 now_ns = calls_clock_ns(calls);

	if (probe_config.pairing == PAIR_RETURN) {
		calls_unwind_to(calls, frame);
		if (!calls->depth || call->frame != frame || call->function != site->function)
			return false;
	}

	bool counts = call->start_ns;

	if (counts && call->missed_switches != calls->missed_switches) {
		loss_add(LOSS_UNPAIRED, 1);
		counts = false;
	}
	hit->function = call->function;
	hit->duration_ns = now_ns - call->start_ns;
	if (probe_config.column_count)
		hit->values = call->values;
	calls_pop(calls);
	return counts;
}

/* Stops the clock of a thread that is in a call while it is off the CPU. */
SEC("tp_btf/sched_switch")
int BPF_PROG(calls_on_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
	struct thread_state *calls = thread_state_find(prev);

	if (calls && calls->depth) {
		calls_note_running(calls);
		calls->switched_out_ns = bpf_ktime_get_ns();
	}
	calls = thread_state_find(next);
	if (calls && calls->switched_out_ns) {
		calls->off_cpu_ns += bpf_ktime_get_ns() - calls->switched_out_ns;
		calls->switched_out_ns = 0;
	}
	return 0;
}

/* A thread that ends inside nested calls would leave them in the map. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(calls_on_exit, struct task_struct *task)
{
	struct thread_state *calls = thread_state_find(task);

	for (int i = 0; i < MAX_CALL_DEPTH && calls && calls->depth > 1; i++) {
		struct outer_key key = { bpf_get_current_task(), --calls->depth };

		bpf_map_delete_elem(&outer_calls, &key);
	}
	return 0;
}
