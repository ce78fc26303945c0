/*
 * Reports the processes that join and leave a command, a cgroup or a name, so that user probes are
 * placed in those alone. The programs are loaded only for such a run.
 */
#pragma once

#include "vmlinux/perf.h"

#include "bpf/abi/probe/follow.h"
#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/kern/iterator.bpf.h"

/* By tgid, as the tool knows it. User space sizes all three. */
DEFINE_MAP(followed, BPF_MAP_TYPE_HASH, u32, struct follow_state, 1, 0);
DEFINE_RING(follow_events, 1 << 16);
/* By the kernel's tid: the process that a task's tickets admit, after a swap. */
DEFINE_MAP(held_tickets, BPF_MAP_TYPE_HASH, u32, u32, 1, 0);

struct follow_counts follow_counts;

static __always_inline bool follows_command(void)
{
	return filter_config.ids == FILTER_IDS_COMMAND;
}

static __always_inline struct perf_event_context *perf_context_of(struct task_struct *task)
{
	struct task_struct___two_contexts *two = (void *)task;

	if (bpf_core_field_exists(two->perf_event_ctxp))
		return BPF_CORE_READ(two, perf_event_ctxp[1]);
	return BPF_CORE_READ((struct task_struct___one_context *)task, perf_event_ctxp);
}

static __always_inline u32 follow_id(struct task_struct *task)
{
	return task_tgid_of(task, false);
}

static __always_inline struct follow_state *follow_state_of(struct task_struct *task)
{
	u32 tgid = follow_id(task);

	return bpf_map_lookup_elem(&followed, &tgid);
}

static __always_inline bool can_be_followed(struct task_struct *task)
{
	return !(BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING)) && follow_id(task) &&
	       !task_is_tracer(task, false);
}

static __noinline bool follow_accepts(struct task_struct *task)
{
	return follows_command() ? follow_state_of(task) != NULL : filter_accepts_task(task, false);
}

static __always_inline void follow_send(struct follow_event *event)
{
	if (bpf_ringbuf_output(&follow_events, event, sizeof(*event), BPF_RB_FORCE_WAKEUP))
		__sync_fetch_and_add(&follow_counts.dropped, 1);
}

static __noinline void follow_tell(struct task_struct *task, enum follow_kind kind, u32 family)
{
	struct follow_event event = { kind, follow_id(task), family,
				      BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum) };

	follow_send(&event);
}

static __noinline bool follow_add(struct task_struct *task, u32 family)
{
	struct follow_state state = { .family = family };
	u32 tgid = follow_id(task);

	if (!can_be_followed(task) || bpf_map_lookup_elem(&followed, &tgid))
		return false;
	if (!bpf_map_update_elem(&followed, &tgid, &state, BPF_ANY))
		return true;
	__sync_fetch_and_add(&follow_counts.dropped, 1);
	return false;
}

static __noinline void follow_remove(struct task_struct *task, enum follow_kind kind)
{
	u32 tgid = follow_id(task);
	const struct follow_state *state = bpf_map_lookup_elem(&followed, &tgid);
	u32 family = state ? state->family : 0;

	if (state && !bpf_map_delete_elem(&followed, &tgid))
		follow_tell(task, kind, family);
}

/* A process belongs to the target while any of its threads does. */
static __noinline void follow_update(struct task_struct *task, bool is_accepted, bool is_whole)
{
	if (is_accepted) {
		if (follow_add(task, 0))
			follow_tell(task, FOLLOW_JOINED, 0);
	} else if (is_whole || BPF_CORE_READ(task, signal, live.counter) == 1) {
		follow_remove(task, FOLLOW_LEFT);
	} else if (follow_state_of(task)) {
		__sync_fetch_and_add(&follow_counts.doubts, 1);
	}
}

/* For --children, filter_on_fork has seen the child: it comes first, so is attached first. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(follow_on_fork, struct task_struct *parent, struct task_struct *child)
{
	if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid) ||
	    task_is_tracer(parent, false))
		return 0;

	const struct follow_state *state = follow_state_of(parent);
	u32 family = state && perf_context_of(child) ? state->family : 0;

	if (follows_command() ? state != NULL : follow_accepts(child)) {
		if (follow_add(child, family))
			follow_tell(child, FOLLOW_JOINED, family);
	} else if (family) {
		follow_tell(child, FOLLOW_LEFT, family);
	}
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(follow_on_exec, struct task_struct *task)
{
	struct follow_state *state = follow_state_of(task);

	if (!state)
		return 0;
	/* A set-user-ID program loses its perf events. */
	if (!perf_context_of(task))
		state->family = 0;
	follow_tell(task, FOLLOW_EXECUTED, state->family);
	return 0;
}

static __always_inline void follow_rob(u32 tgid)
{
	const struct follow_state *state = bpf_map_lookup_elem(&followed, &tgid);
	struct follow_event event = { .kind = FOLLOW_ROBBED, .tgid = tgid };

	if (state && state->family && !state->is_pinned)
		follow_send(&event);
}

static __always_inline bool is_clone_of(struct perf_event_context *child,
					struct perf_event_context *parent)
{
	return BPF_CORE_READ(child, parent_ctx) == parent &&
	       BPF_CORE_READ(child, parent_gen) == BPF_CORE_READ(parent, generation);
}

static __always_inline bool will_swap(struct perf_event_context *a, struct perf_event_context *b)
{
	struct perf_event_context *parent = BPF_CORE_READ(a, parent_ctx);

	return is_clone_of(a, b) || is_clone_of(b, a) ||
	       (parent && parent == BPF_CORE_READ(b, parent_ctx) &&
		BPF_CORE_READ(a, parent_gen) == BPF_CORE_READ(b, parent_gen));
}

static __noinline void follow_hand_over(struct perf_event_context *context, struct task_struct *to)
{
	struct perf_event *oldest = NULL;

	oldest = (void *)BPF_CORE_READ(context, event_list.prev) -
		 bpf_core_field_offset(oldest->event_entry);

	struct task_struct *admitted = BPF_CORE_READ(oldest, hw.target);
	u32 tid = BPF_CORE_READ(to, pid), tgid = follow_id(admitted);

	if (admitted == to || !bpf_map_lookup_elem(&followed, &tgid))
		bpf_map_delete_elem(&held_tickets, &tid);
	else if (BPF_CORE_READ(to, flags) & PF_EXITING)
		follow_rob(tgid);
	else if (bpf_map_update_elem(&held_tickets, &tid, &tgid, BPF_ANY))
		__sync_fetch_and_add(&follow_counts.dropped, 1);
}

/*
 * Only for kernels that swap the perf events of related tasks instead of switching them. An
 * inherited ticket dies with the task that holds it, which then need not be the one it admits.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(follow_on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	struct perf_event_context *leaving = perf_context_of(prev);
	struct perf_event_context *coming = leaving ? perf_context_of(next) : NULL;

	if (coming && will_swap(leaving, coming)) {
		follow_hand_over(leaving, next);
		follow_hand_over(coming, prev);
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(follow_on_exit, struct task_struct *task)
{
	struct follow_state *state = follow_state_of(task);
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	u32 tid = BPF_CORE_READ(task, pid);
	const u32 *admitted = bpf_map_lookup_elem(&held_tickets, &tid);

	if (admitted) {
		follow_rob(*admitted);
		bpf_map_delete_elem(&held_tickets, &tid);
	}
	if (!state)
		return 0;
	if (!BPF_CORE_READ(task, signal, live.counter))
		follow_remove(task, FOLLOW_EXITED);
	else if (BPF_CORE_READ(task, pid) == BPF_CORE_READ(task, tgid))
		state->is_pinned = false;
	else if (!follow_accepts(leader) && follow_accepts(task))
		__sync_fetch_and_add(&follow_counts.doubts, 1);
	return 0;
}

/* It comes before the task has the name. */
SEC("tp_btf/task_rename")
int BPF_PROG(follow_on_rename, struct task_struct *task, const char *name)
{
	bool is_leader = BPF_CORE_READ(task, pid) == BPF_CORE_READ(task, tgid);
	u64 comm[2] = {};

	bpf_probe_read_kernel_str(comm, sizeof(comm), name);

	bool is_named = ((comm[0] & filter_config.comm_mask[0]) == filter_config.comm[0] &&
			 (comm[1] & filter_config.comm_mask[1]) == filter_config.comm[1]) ||
			(!is_leader && filter_has_comm(BPF_CORE_READ(task, group_leader)));

	if (!is_named && !filter_has_comm(task))
		return 0;
	follow_update(task,
		      is_named && filter_accepts_ids(task, false) &&
			      filter_accepts_cgroups_of(task, false),
		      false);
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(follow_on_move, struct cgroup *to, const char *path, struct task_struct *task,
	     bool is_whole)
{
	bool is_inside = filter_accepts_cgroups_of(task, false);

	if (!is_inside || follow_accepts(task))
		follow_update(task, is_inside, is_whole);
	else /* another of its threads may have the name */
		__sync_fetch_and_add(&follow_counts.doubts, 1);
	return 0;
}

/* Writes a FOLLOW_JOINED for each thread of the target. */
SEC("iter/task")
int follow_list(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);

	if (!task || !can_be_followed(task) || !follow_accepts(task))
		return 0;
	follow_add(task, 0);

	const struct follow_state *state = follow_state_of(task);
	struct follow_event event = { FOLLOW_JOINED, follow_id(task), state ? state->family : 0,
				      BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum) };

	iterator_write(ctx, &event, sizeof(event));
	return 0;
}
