/* An event's stack, as a column: lines below the event in text, and a list of names in JSON. */
#pragma once

#include "libtrace/io/columns.h"
#include "libtrace/stacks/capture.h"

/* It lasts until the callback returns to the session's loop. */
struct event_stack {
	struct task_stacks task;
	const struct stack_style *style;
	bool is_lost;
};

/* As stack_capture__find(). */
struct event_stack event_stack__find(struct stack_capture *capture, uint64_t kernel_id,
				     uint64_t user_id, bool was_lost);
/* The same for stacks that user space took. */
struct event_stack event_stack__name(struct stack_capture *capture,
				     const struct stored_stack *kernel,
				     const struct stored_stack *user, bool was_lost);

/* For a struct event_stack. The kernel's frames come first, and each half is leaf first. */
extern const struct cell_type cell__event_stack;
