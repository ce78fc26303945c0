/* Tells, with no stack, whether the running task is a waker or only hosts an interrupt. */
#pragma once

#include "bpf/lib/path/lanes.bpf.h"
#include "bpf/lib/sched/wakers.bpf.h"

enum {
	TIMER_SOFTIRQ = 1,
	NET_TX_SOFTIRQ = 2,
	BLOCK_SOFTIRQ = 4,
	IRQ_POLL_SOFTIRQ = 5,
	HRTIMER_SOFTIRQ = 8,
};

static __always_inline int handler_note(u64 task, enum waker handler)
{
	struct recorder_cpu *cpu = recorder_cpu();

	if (cpu) {
		cpu->interrupted = task;
		cpu->handler = handler;
	}
	return 0;
}

#define DEFINE_HANDLER_HOOKS(tracepoint, handler)                                                  \
	SEC("tp_btf/" #tracepoint "_entry") int on_##tracepoint(void *ctx)                         \
	{                                                                                          \
		return handler_note(bpf_get_current_task(), handler);                              \
	}                                                                                          \
	SEC("tp_btf/" #tracepoint "_exit") int after_##tracepoint(void *ctx)                       \
	{                                                                                          \
		return handler_note(0, WAKER_UNSEEN);                                              \
	}

DEFINE_HANDLER_HOOKS(hrtimer_expire, WAKER_TIMER)
DEFINE_HANDLER_HOOKS(irq_handler, WAKER_INTERRUPT)
/* On x86 these pass no handler's tracepoint. User space loads those that the kernel has. */
DEFINE_HANDLER_HOOKS(irq_work, WAKER_INTERRUPT)
DEFINE_HANDLER_HOOKS(call_function, WAKER_INTERRUPT)
DEFINE_HANDLER_HOOKS(call_function_single, WAKER_INTERRUPT)

static __always_inline enum waker softirq_waker(u32 vector)
{
	switch (vector) {
	case TIMER_SOFTIRQ:
	case HRTIMER_SOFTIRQ:
		return WAKER_TIMER;
	case NET_TX_SOFTIRQ:
	case NET_RX_SOFTIRQ:
		return WAKER_NETWORK;
	case BLOCK_SOFTIRQ:
	case IRQ_POLL_SOFTIRQ:
		return WAKER_DISK;
	default:
		return WAKER_INTERRUPT;
	}
}

/* A task is given as WAKER_THREAD or WAKER_THREADS_PACKET, whoever it is. */
static __always_inline enum waker waker_context(void)
{
	const struct recorder_cpu *cpu = recorder_cpu();
	const struct cpu_packets *packets = array_at(&cpu_packets, 0);
	u64 task = bpf_get_current_task();

	if (!cpu || !packets)
		return WAKER_UNSEEN;
	if (cpu->interrupted == task)
		return cpu->handler;
	if (works_for_others(packets, task))
		return softirq_waker(packets->vector);
	if (packets->softirq_host == task)
		return WAKER_THREADS_PACKET;
	return bpf_get_current_pid_tgid() ? WAKER_THREAD : WAKER_INTERRUPT;
}
