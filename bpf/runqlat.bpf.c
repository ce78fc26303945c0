/* Histograms of waits for a CPU. */
#define HIST_NEVER_INTERRUPTED

#include "bpf/abi/sched/runqlat.h"
#include "bpf/lib/hist/hist.bpf.h"
#include "bpf/lib/sched/run_queue.bpf.h"

const volatile enum runqlat_grouping grouping;
const volatile bool cuts_at_edges;

/* Returns where the wait went. The side is negative if it was lost. */
static __always_inline struct wait_place record_wait(struct task_struct *task, u64 ns)
{
	const void *name = NULL;
	u64 group = 0, service = service_key(task);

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
	return (struct wait_place){ group, service, hist_record(service, group, name, ns) };
}

/* Not inlined, since the time that a program takes to load follows its length. */
static __noinline void book_wait(struct task_struct *task, u64 ns, const struct blame_wait *blame,
				 u64 end_ns)
{
	struct wait_place place = record_wait(task, ns);

	if (blame)
		blame_end(blame, task, end_ns, place);
}

static __always_inline void wait_ended(struct task_struct *task, u64 ns,
				       const struct blame_wait *blame, u64 end_ns,
				       bool is_switching)
{
	if (cuts_at_edges) {
		u64 elapsed_ns = (end_ns ?: bpf_ktime_get_ns()) - recording.start_ns;

		if ((s64)elapsed_ns <= 0)
			return;
		/* Two clocks can make a wait slightly negative, which the histogram takes for 0. */
		if ((s64)ns > (s64)elapsed_ns)
			ns = elapsed_ns;
	}
	book_wait(task, ns, blame, end_ns);
}

SEC("?iter/task")
int cut_open_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = iterator_task(context);
	u64 ns = task ? open_wait_ns(task) : 0;

	if (task && ns)
		wait_ended(task, ns, NULL, recording.end_ns, false);
	return 0;
}
