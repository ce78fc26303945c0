/*
 * The end of waits.bpf.h. Visits every thread before the recording, to open the waits that are
 * under way, and at the end of each interval, to report those that are still open.
 */
#pragma once

#include "bpf/lib/kern/iterator.bpf.h"

#define X86_CALL_OPCODE 0xe8

struct sweep_buffer {
	struct swept_thread thread;
	struct swept_call calls[SWEEP_MAX_CALLS];
	u64 frames[MAX_KERNEL_FRAMES];
};

_Static_assert(sizeof(struct sweep_buffer) <= ITERATOR_MAX_OUTPUT, "a visit writes all of it");

DEFINE_MAP(sweep_buffer, BPF_MAP_TYPE_ARRAY, u32, struct sweep_buffer, 1, 0);

#if ARCH_X86_64

/* Notes a word of a sleeper's kernel stack, if it may be a return address. True to go on. */
__noinline int sweep_note_call(u64 word)
{
	struct sweep_buffer *buffer = array_at(&sweep_buffer, 0);
	struct {
		u8 opcode;
		s32 distance;
	} __attribute__((packed)) call;

	if (!buffer)
		return false;
	/* Kernel code lies in the last 2 GiB. */
	if (word >> 31 != -1ULL >> 31 ||
	    bpf_probe_read_kernel(&call, sizeof(call), (void *)(word - sizeof(call))))
		return true;

	u64 count = buffer->thread.call_count;

	OPAQUE(count);
	if (count >= SWEEP_MAX_CALLS)
		return false;
	buffer->calls[count].return_address = word;
	buffer->calls[count].target = call.opcode == X86_CALL_OPCODE ? word + call.distance : 0;
	buffer->thread.call_count = count + 1;
	return word != buffer->frames[0];
}

static __always_inline void sweep_kernel_stack(struct task_struct *task,
					       struct sweep_buffer *buffer)
{
	u64 sp = BPF_CORE_READ(task, thread.sp);

	if (no_kernel_btf) { /* the helper takes only a typed task */
		buffer->thread.frames_are_in_proc = true;
	} else {
		long size = bpf_get_task_stack(task, buffer->frames, sizeof(buffer->frames), 0);

		if (size <= 0)
			return;
		buffer->thread.frame_count = (u64)size / sizeof(u64);
	}
	for (u64 i = 0; i < SWEEP_SCAN_WORDS; i++) {
		if (!sweep_note_call(read_kernel_word(sp + i * sizeof(u64))))
			break;
	}
}

#else

/* An arm64 kernel always keeps frame pointers, which lead through the scheduler's frames too. */
static __always_inline void sweep_kernel_stack(struct task_struct *task,
					       struct sweep_buffer *buffer)
{
	struct {
		u64 fp, return_address;
	} record = { .fp = BPF_CORE_READ(task, thread.cpu_context.fp) };

	for (u32 i = 0; i < MAX_KERNEL_FRAMES; i++) {
		if (bpf_probe_read_kernel(&record, sizeof(record), (void *)record.fp) ||
		    !record.return_address)
			break;
		buffer->frames[i] =
			record.return_address | ~ARCH_CODE_MASK; /* over its signature */
		buffer->thread.frame_count = i + 1;
	}
}

#endif

static __always_inline void sweep_report(struct bpf_iter__task *ctx, struct task_struct *task,
					 const struct wait_state *thread, u64 weight)
{
	struct sweep_buffer *buffer = array_at(&sweep_buffer, 0);

	if (!buffer)
		return;

	struct swept_thread *swept = &buffer->thread;

	swept->weight = weight;
	swept->service = service_key(task);
	swept->kernel_tid = READ_TYPED(task, pid);
	swept->state_letter = wait_state_letter(thread->state);
	swept->began_before = thread->since_ns < recording.start_ns;
	swept->call_count = 0;
	swept->frame_count = 0;
	stack_identify(task, true, &swept->task);
#ifdef WAITS_WAKER
	if (thread->preempted)
		SET_MARKER(&swept->waker, "[preempted]");
	else if (thread->woken_ns && !(task_state(task) & ~TASK_WAKING)) /* not an earlier wakeup */
		swept->waker = thread->waker;
	else
		SET_MARKER(&swept->waker, "[not woken]");
#endif
#ifdef WAITS_BLOCKED_STACK
	swept->has_user_stack = stack_config.user && read_user_regs(task, true, &swept->regs);
	swept->address_space = task_address_space(task);
	swept->thread_pointer = task_thread_pointer(task);
	if (stack_config.kernel)
		sweep_kernel_stack(task, buffer);
#endif
	u64 calls_size = swept->call_count * sizeof(struct swept_call);
	u64 frames_size = swept->frame_count * sizeof(u64);

	OPAQUE(calls_size);
	OPAQUE(frames_size);
	if (calls_size > sizeof(buffer->calls) || frames_size > sizeof(buffer->frames))
		return;
	iterator_write(ctx, swept, sizeof(*swept));
	iterator_write(ctx, buffer->calls, calls_size);
	iterator_write(ctx, buffer->frames, frames_size);
}

static __always_inline void sweep_before(struct bpf_iter__task *ctx, struct task_struct *task)
{
	struct wait_state *thread = wait_state_get(task);

	if (!thread || (wait_is_open(thread, task) && thread->since_ns != SINCE_UNKNOWN))
		return;
	wait_open(thread, task, SINCE_UNKNOWN, task_state(task));
#ifdef WAITS_BLOCKED_STACK
	if (!wait_config.stacks_at_switch_out)
		return;
	stack_identify(task, true, &thread->blocked);
	thread->blocked.kernel = SWEPT_STACK_ID(READ_TYPED(task, pid), false);
	thread->blocked.user = SWEPT_STACK_ID(READ_TYPED(task, pid), true);
	thread->has_blocked_stack = true;
	sweep_report(ctx, task, thread, 0);
#endif
}

SEC("iter/task")
int sweep_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);

	if (!task || READ_TYPED(task, exit_state) || !waits_follow(task) || task_is_on_cpu(task))
		return 0;
	if (!recording.start_ns) {
		sweep_before(ctx, task);
		return 0;
	}

	u64 end_ns = recording.end_ns ?: bpf_ktime_get_ns();
	struct wait_state *thread = wait_state_find(task);
	u64 weight = thread && wait_is_open(thread, task) ? wait_weight_to(thread, 0, end_ns) : 0;

	if (weight) {
		thread->offered_ns = end_ns;
		sweep_report(ctx, task, thread, weight);
	}
	return 0;
}

/*
 * Follows a sweep in the middle of a run. A thread that has slept on since then had its stack read
 * in peace, and its wait counts from the sweep. One that has woken has recorded all of it.
 */
SEC("iter/task")
int settle_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = iterator_task(ctx);
	struct wait_state *thread = task ? wait_state_find(task) : NULL;

	if (!thread)
		return 0;

	struct settled_thread settled = { .kernel_tid = READ_TYPED(task, pid) };

	if (wait_is_open(thread, task) && thread->offered_ns > thread->since_ns) {
		thread->counted_ns = thread->offered_ns;
		settled.has_slept_on = true;
	}
	thread->offered_ns = 0;
#ifdef WAITS_BLOCKED_STACK
	settled.stack_ids[0] = thread->blocked.kernel;
	settled.stack_ids[1] = thread->blocked.user;
#endif
#ifdef WAITS_WAKER
	settled.stack_ids[2] = thread->waker.kernel;
	settled.stack_ids[3] = thread->waker.user;
#endif
	iterator_write(ctx, &settled, sizeof(settled));
	return 0;
}
