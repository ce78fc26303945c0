/* A line and a stack for each wait, in place of their sums. */
#pragma once

#include "bpf/abi/sched/slow_waits.h"
#include "libtrace/events/events.h"
#include "libtrace/sched/waits.h"
#include "libtrace/stacks/stack_cell.h"

struct slow_wait_row {
	struct slow_wait wait;
	struct event_stack stack;
};

/* Of a whole row, in milliseconds. */
extern const struct cell_type cell__wait_length;

struct slow_waits_bpf {
	struct events_bpf events;
	const volatile struct recording *recording;
};
#define SLOW_WAITS_BPF(skel) ((struct slow_waits_bpf){ EVENTS_BPF(skel), &(skel)->bss->recording })

/* A part of the session, whose writers are event_writers. The banner must outlive the run. */
void slow_waits__new(struct stack_capture *capture, struct waits *waits, struct slow_waits_bpf bpf,
		     const struct column *columns, const char *banner);
