/*
 * Sends events to libtrace/events/. Before including this, a tool may define EVENT_RING_BYTES, and
 * EVENTS_ARE_URGENT if its reader must act on an event at once.
 */
#pragma once

#include "bpf/abi/events/events.h"
#include "bpf/lib/target/filter.bpf.h"

#ifndef EVENT_RING_BYTES
#define EVENT_RING_BYTES (4 << 20)
#endif
#define BACKLOG_STEP_BYTES (EVENT_RING_BYTES / 16)

DEFINE_RING(events, EVENT_RING_BYTES);

static __always_inline void event_fill_head(struct event_head *head, struct task_struct *task,
					    bool typed)
{
	head->time_ns = bpf_ktime_get_ns();
	head->service = service_key_of(task, typed);
	head->tgid = task_tgid_of(task, typed);
	head->tid = task_tid_of(task, typed);
	task_comm(task, head->comm);
}

/* Whether a typed task's event is wanted now. If so, fills the head. */
static __always_inline bool event_begin(struct event_head *head, struct task_struct *task)
{
	if (!is_recording() || !filter_accepts(task) || task_is_tracer(task, true))
		return false;
	event_fill_head(head, task, true);
	return true;
}

/* Waking the reader costs more than an event, so it is done only at each step of backlog. */
static __always_inline u64 event_wakeup(u64 size)
{
#ifdef EVENTS_ARE_URGENT
	return 0;
#else
	u64 backlog = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
	bool is_due = backlog % BACKLOG_STEP_BYTES + 4 * size >= BACKLOG_STEP_BYTES;

	return is_due ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
#endif
}

static __always_inline void event_drop(void)
{
	loss_add(LOSS_DROPPED, 1);
}

/* Returns false, and counts a drop, if the ring has no room. */
static __always_inline bool event_send(void *event, u64 size)
{
	if (!bpf_ringbuf_output(&events, event, size, event_wakeup(size)))
		return true;
	event_drop();
	return false;
}

/*
 * For an event that is too large for the stack. It is not zeroed. Call event_drop() for NULL, and
 * test for that only once: old verifiers take a second test's null branch for a leak.
 */
static __always_inline void *event_reserve(u64 size)
{
	return bpf_ringbuf_reserve(&events, size, 0);
}

static __always_inline void event_submit(void *event, u64 size)
{
	bpf_ringbuf_submit(event, event_wakeup(size));
}
