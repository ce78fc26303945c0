/* Sends each hit of a probe to user space. */
#pragma once

#include "bpf/lib/probe/probe.bpf.h"

#define EVENT_RING_BYTES (4 << 20)
#define BACKLOG_STEP_BYTES (EVENT_RING_BYTES / 16)

DEFINE_RING(probe_ring, EVENT_RING_BYTES);

static __always_inline void event_read_texts(struct probe_event *event, const struct probe_hit *hit)
{
	char *text = event->texts[0];

	for (u32 i = 0; i < PROBE_MAX_COLUMNS && probe_config.text_columns >> i; i++) {
		if (!(probe_config.text_columns & 1U << i))
			continue;

		long size = read_fetched_text(text, PROBE_TEXT_SIZE, hit->values.numbers[i],
					      &hit->site->columns[i]);

		event->unreadable |= (u64)size >> 63 << i;
		text += PROBE_TEXT_SIZE;
	}
}

static __always_inline u64 event_size(void)
{
	return sizeof(struct probe_event) + (u64)probe_config.text_count * PROBE_TEXT_SIZE;
}

/* Test the result only once: old verifiers take a second test's null branch for a leak. */
static __always_inline struct probe_event *event_reserve(void)
{
	return bpf_ringbuf_reserve(&probe_ring, event_size(), 0);
}

static __always_inline void event_drop(void)
{
	__sync_fetch_and_add(&probe_losses.dropped, 1);
}

static __always_inline void event_fill(struct probe_event *event, const struct probe_hit *hit)
{
	struct task_struct *task = current_task_untyped();

	event->time_ns = bpf_ktime_get_ns();
	event->duration_ns = hit->duration_ns;
	event->function = hit->function;
	event->cpu = bpf_get_smp_processor_id();
	event->tgid = task_tgid_of(task, false);
	event->tid = task_tid_of(task, false);
	task_comm(task, event->comm);
	event->unreadable = hit->values.unreadable;
	__builtin_memcpy(event->numbers, hit->values.numbers, sizeof(event->numbers));
	event_read_texts(event, hit);
}

/* Waking the reader costs more than an event, so it is done only at each step of backlog. */
static __always_inline void event_submit(struct probe_event *event)
{
	u64 backlog = bpf_ringbuf_query(&probe_ring, BPF_RB_AVAIL_DATA);
	bool is_due = backlog % BACKLOG_STEP_BYTES + 4 * event_size() >= BACKLOG_STEP_BYTES;

	bpf_ringbuf_submit(event, is_due ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
