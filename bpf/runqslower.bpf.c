/* An event for each long wait for a CPU, with who held that CPU for most of it. */
#define KEEPS_HISTORY true
#define ONLY_CARRIES_BLAME true

#include "bpf/abi/sched/runqslower.h"
#include "bpf/lib/events/event_stack.bpf.h"
#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/sched/run_queue.bpf.h"

const volatile __u64 min_ns;

/* Every program here runs with interrupts off. */
struct wait_in_hand {
	struct slow_wait event;
	u64 task;
	struct blame_wait blame;
	struct throttling throttling; /* at the wait's end */
	bool needs_stack;
};

DEFINE_MAP(waits_in_hand, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct wait_in_hand, 1, 0);

__noinline int consider_share(u32 index)
{
	struct wait_in_hand *wait = array_at(&waits_in_hand, 0);
	struct carried_shares *carried =
		wait ? bpf_map_lookup_elem(&blame_carried, &wait->task) : NULL;
	u64 i = index;

	OPAQUE(i);
	if (!carried || i >= CARRIED_SHARES || !carried->shares[i].ns)
		return false;
	if (carried->shares[i].ns > wait->event.top.ns)
		wait->event.top =
			(struct blame_share){ carried->shares[i].holder, carried->shares[i].ns };
	return true;
}

/* The last leg is split as if the wait went on, which leaves all of its shares in one place. */
__noinline int find_top_share(u64 end_ns)
{
	u32 cpu = bpf_get_smp_processor_id();
	struct wait_in_hand *wait = array_at(&waits_in_hand, 0);
	struct cpu_history *history = array_at(&cpu_histories, cpu);
	struct blame_leg *leg = leg_in_hand();

	if (!wait || !history || !leg)
		return 0;

	const struct blame_wait *blame = &wait->blame;
	bool has_moved = blame->has_moved;

	if (!has_moved && !throttled_since(blame, wait->throttling) &&
	    history_turn(history->levels, 1)->end <= blame->since_ns && blame->since_ns) {
		wait->event.top = (struct blame_share){ history_turn(history->levels, 0)->holder,
							wait->event.duration_ns };
		return 0;
	}
	leg->task = wait->task;
	leg->goes_on = true;
	if (!has_moved)
		bpf_map_update_elem(&blame_carried, &wait->task, &no_shares, BPF_ANY);
	split_leg(leg, blame, wait->throttling, cpu, end_ns);
	for (u32 i = 0; i < CARRIED_SHARES && consider_share(i); i++)
		;
	if (!has_moved)
		bpf_map_delete_elem(&blame_carried, &wait->task);
	return 0;
}

__noinline int report_wait(u64 end_ns, u32 is_switching)
{
	struct wait_in_hand *wait = array_at(&waits_in_hand, 0);

	if (!wait || task_is_tracer((void *)wait->task, false))
		return 0;

	struct slow_wait *event = &wait->event;

	event_fill_head(&event->head, (void *)wait->task, false);
	if (end_ns)
		event->head.time_ns = end_ns;
	if (is_switching) {
		event->previous_tid = task_tid_of(current_task_untyped(), false);
		task_comm(current_task_untyped(), event->previous_comm);
#ifdef EVENT_STACKS
		wait->needs_stack = true;
		return 0;
#endif
	}
	event_send(event, sizeof(*event));
	return 0;
}

static __always_inline void wait_ended(struct task_struct *task, u64 ns,
				       const struct blame_wait *blame, u64 end_ns,
				       bool is_switching)
{
	/* The clocks of two CPUs differ slightly. */
	if ((s64)ns < 0)
		ns = 0;

	struct wait_in_hand *wait = ns > min_ns || !min_ns ? array_at(&waits_in_hand, 0) : NULL;

	if (!wait)
		return;
	wait->event = (struct slow_wait){ .duration_ns = ns };
	wait->task = (u64)task;
	if (blame) {
		wait->blame = *blame;
		wait->throttling = waiters_throttling(task);
		find_top_share(end_ns);
	}
	report_wait(end_ns, is_switching);
}

#ifdef EVENT_STACKS
/* It runs just after on_switch(), whose frame leaves no room for a walk. */
SEC("tp_btf/sched_switch")
int BPF_PROG(send_with_stack)
{
	struct wait_in_hand *wait = array_at(&waits_in_hand, 0);

	if (!wait || !wait->needs_stack)
		return 0;
	wait->needs_stack = false;
	event_stack_take(ctx, &wait->event.stack);
	event_send(&wait->event, sizeof(wait->event));
	return 0;
}
#endif
