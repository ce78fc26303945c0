/* A task's perf events. A "___suffix" type is another release's layout. */
#pragma once

#include "vmlinux/task.h"

struct hw_perf_event {
	struct task_struct *target;
} RELOCATED;

struct perf_event {
	struct list_head event_entry;
	struct hw_perf_event hw;
} RELOCATED;

struct perf_event_context {
	struct list_head event_list;
	struct perf_event_context *parent_ctx;
	u64 parent_gen, generation;
} RELOCATED;

struct task_struct___one_context {
	struct perf_event_context *perf_event_ctxp;
} RELOCATED;

/* Before 6.2: for hardware, and for software. */
struct task_struct___two_contexts {
	struct perf_event_context *perf_event_ctxp[2];
} RELOCATED;
