/* Sends each hit of a probe to user space. */
#pragma once

#include "bpf/lib/events/events.bpf.h"
#include "bpf/lib/kern/syscall.bpf.h"
#include "bpf/lib/probe/probe.bpf.h"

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

static __always_inline void event_fill(struct probe_event *event, const struct probe_hit *hit)
{
	event_fill_head(&event->head, current_task_untyped(), false);
	event->duration_ns = hit->duration_ns;
	event->function = hit->function;
	event->cpu = bpf_get_smp_processor_id();
	event->is_32_bit = call_is_32_bit(current_task_untyped(), false);
	event->unreadable = hit->values.unreadable;
	__builtin_memcpy(event->numbers, hit->values.numbers, sizeof(event->numbers));
	event_read_texts(event, hit);
}
