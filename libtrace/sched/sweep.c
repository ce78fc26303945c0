#include "libtrace/sched/sweep.h"

#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/stacks/live_walk.h"
#include "libtrace/stacks/proc_stacks.h"
#include "libtrace/stacks/scheduler_frames.h"

struct sweep {
	struct stack_capture *capture;
	struct proc_stacks proc_stacks;
	struct sweep_gaps *gaps;
	/* The kernel links its locks just after the functions that its walk leaves out. */
	struct kernel_function last;
};

/* To look up a word that points at data or at a BPF program would have kallsyms read again. */
static size_t drop_stray_calls(struct sweep *sweep, struct swept_call *calls, size_t count,
			       uint64_t first_frame)
{
	size_t kept = 0;

	if (count && !sweep->last.start &&
	    !kernel_symbols__find_unique(sweep->capture->kernel_symbols, "_raw_spin_lock",
					 &sweep->last, 1))
		sweep->last.start = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		if (calls[i].return_address <= sweep->last.start ||
		    calls[i].return_address == first_frame)
			calls[kept++] = calls[i];
	}
	return kept;
}

static int read_sleeper(struct sweep *sweep, FILE *file, struct sleeper *sleeper)
{
	struct stack_capture *capture = sweep->capture;
	const struct swept_thread *thread = &sleeper->thread;
	struct swept_call calls[SWEEP_MAX_CALLS];
	uint64_t frames[MAX_KERNEL_FRAMES];
	struct raw_stack_buffer buffer;
	int result = iterator__read(file, &sleeper->thread, sizeof(*thread));

	if (result <= 0)
		return result;
	if (thread->call_count > SWEEP_MAX_CALLS || thread->frame_count > MAX_KERNEL_FRAMES ||
	    iterator__read(file, calls, thread->call_count * sizeof(*calls)) <= 0 ||
	    iterator__read(file, frames, thread->frame_count * sizeof(*frames)) <= 0)
		return -EBADMSG;

	int count = thread->frames_are_in_proc
			    ? proc_stacks__read(&sweep->proc_stacks, thread->task.tid, frames)
			    : thread->frame_count;

	if (count < 0 && count != -ESRCH) {
		sweep->gaps->kernel_unread++;
		sweep->gaps->kernel_err = count;
	}
	if (count <= 0)
		return 1;

	buffer.stack = (struct raw_stack){ .flags = STACK_IS_KERNEL };
	scheduler_frames__add(capture->kernel_symbols, calls,
			      drop_stray_calls(sweep, calls, thread->call_count, frames[0]),
			      frames[0], &buffer.stack);
	for (int i = 0; i < count; i++)
		raw_stack__push(&buffer.stack, frames[i]);
	sleeper->kernel = stack_capture__keep(capture, &buffer.stack, &(struct runtime_thread){});
	sleeper->found_no_room = !sleeper->kernel;
	return 1;
}

static int read_sleepers(struct stack_capture *capture, struct iterator_bpf program,
			 struct sleepers *out, struct sweep_gaps *gaps)
{
	OWNED_FILE FILE *file = iterator__open(program);

	if (!file)
		return -errno;

	struct sweep sweep = { capture, PROC_STACKS(capture->kernel_symbols), .gaps = gaps };
	struct sleeper sleeper = {};
	int result;

	while ((result = read_sleeper(&sweep, file, &sleeper)) > 0) {
		VEC_PUSH(out, sleeper);
		sleeper = (struct sleeper){};
	}
	proc_stacks__done(&sweep.proc_stacks);
	return result;
}

static int by_process(const void *a, const void *b)
{
	return COMPARE(((const struct sleeper *)a)->thread.task.tgid,
		       ((const struct sleeper *)b)->thread.task.tgid);
}

static void walk_user_stacks(struct stack_capture *capture, struct sleepers *sleepers,
			     struct sweep_gaps *gaps)
{
	OWNED(live_walker) *walker = live_walker__new(capture->code_maps, &capture->config);

	VEC_SORT(sleepers, by_process);
	VEC_FOR_EACH(sleepers, sleeper) {
		const struct task_stack_ids *task = &sleeper->thread.task;
		struct raw_stack_buffer buffer;

		if (!sleeper->thread.has_user_stack)
			continue;

		struct runtime_thread thread = { task->tgid, task->tid,
						 sleeper->thread.address_space,
						 sleeper->thread.thread_pointer };
		int err = live_walker__walk(walker, &thread, &sleeper->thread.regs, &buffer.stack);

		gaps->user_refused += err == -EPERM;
		gaps->user_hung += err == -ETIMEDOUT;
		sleeper->user = stack_capture__keep(capture, &buffer.stack, &thread);
		sleeper->found_no_room |= !sleeper->user;
	}
}

int sweep__run(struct stack_capture *capture, struct iterator_bpf program, struct sleepers *out,
	       struct sweep_gaps *worst)
{
	struct sweep_gaps gaps = { .kernel_err = worst->kernel_err };
	int err = read_sleepers(capture, program, out, &gaps);

	if (err)
		return log_errno(err, "cannot list the sleeping threads");
	walk_user_stacks(capture, out, &gaps);
	*worst = (struct sweep_gaps){ MAX(worst->user_refused, gaps.user_refused),
				      MAX(worst->user_hung, gaps.user_hung),
				      MAX(worst->kernel_unread, gaps.kernel_unread),
				      gaps.kernel_err };
	return 0;
}

void sweep_gaps__warn(const struct sweep_gaps *gaps)
{
	if (gaps->user_refused)
		log_warn(
			"the user stacks of %zu sleeping threads are truncated; CAP_SYS_PTRACE would let them be read",
			gaps->user_refused);
	if (gaps->user_hung)
		log_warn(
			"the user stacks of %zu sleeping threads are truncated, because reading their memory hangs",
			gaps->user_hung);
	if (gaps->kernel_unread)
		log_warn(
			"%zu sleeping threads lack kernel stacks: with --btf those come from /proc/PID/stack (%s), which needs root and CONFIG_STACKTRACE",
			gaps->kernel_unread, strerror(-gaps->kernel_err));
}
