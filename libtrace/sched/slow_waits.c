#include "libtrace/sched/slow_waits.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/sched/sweep.h"

struct slow_waits {
	struct stack_capture *capture;
	struct events *events;
	const volatile struct recording *recording;
	struct table woke_late; /* the kernel's tids */
};

/* A wait that an edge of the trace cut was longer than what was seen of it. */
static void print_length(const struct cell *cell, FILE *out)
{
	const struct slow_wait *wait = cell->row;
	char text[32];

	snprintf(text, sizeof(text), "%s%.3f", wait->began_before || wait->is_open ? ">" : "",
		 (double)wait->duration_ns / NSEC_PER_MSEC);
	cell__print(cell, text, out);
}

static void write_length(const struct cell *cell, struct json *json)
{
	const struct slow_wait *wait = cell->row;

	json__u64(json, cell->column->key, wait->duration_ns);
	json__bool(json, "began_before", wait->began_before);
	json__bool(json, "still_waiting", wait->is_open);
}

const struct cell_type cell__wait_length = { .print = print_length, .write = write_length };

static int on_event(void *context, const void *record, size_t size)
{
	struct slow_waits *slow = context;
	const struct slow_wait *wait = record;
	struct slow_wait_row row = { *wait,
				     event_stack__find(slow->capture, wait->kernel_stack,
						       wait->user_stack, wait->lacks_stack) };

	if (wait->is_open)
		table__insert(&slow->woke_late, &wait->kernel_tid, NULL);
	return events__print(slow->events, &row);
}

static int print_sleeper(struct slow_waits *slow, const struct sleeper *sleeper)
{
	const struct swept_thread *thread = &sleeper->thread;
	struct slow_wait_row row = {
		.wait = { .head = { .time_ns = slow->recording->end_ns,
				    .service = thread->service,
				    .tgid = thread->task.tgid,
				    .tid = thread->task.tid },
			  .duration_ns = thread->weight,
			  .state_letter = thread->state_letter,
			  .began_before = thread->began_before,
			  .is_open = true },
		.stack = event_stack__name(slow->capture, sleeper->kernel, sleeper->user,
					   sleeper->found_no_room),
	};

	memcpy(row.wait.head.comm, thread->task.comm, COMM_SIZE);
	return events__print(slow->events, &row);
}

/* A thread that woke before its stack had been read has sent the wait itself. */
static int print_open_waits(void *context, const struct sleepers *sleepers)
{
	struct slow_waits *slow = context;
	int err = events__drain(slow->events);

	VEC_FOR_EACH(sleepers, sleeper) {
		if (!err && !table__find(&slow->woke_late, &sleeper->thread.kernel_tid))
			err = print_sleeper(slow, sleeper);
	}
	return err;
}

static void free_slow_waits(void *context)
{
	struct slow_waits *slow = context;

	table__done(&slow->woke_late);
	free(slow);
}

void slow_waits__new(struct stack_capture *capture, struct waits *waits, struct slow_waits_bpf bpf,
		     const struct column *columns, const char *banner)
{
	static const struct part part = { .free = free_slow_waits };
	struct slow_waits *slow = MEM_NEW(struct slow_waits);
	struct events_plan plan = { .columns = columns,
				    .banner = banner,
				    .remedy = "raise --slower, or narrow the target",
				    .handler = on_event,
				    .context = slow,
				    .leaves_summary = true };

	*slow = (struct slow_waits){ capture, events__new(capture->session, bpf.events, &plan),
				     bpf.recording, TABLE_OF(uint32_t, bool) };
	waits__send_as_events(waits, print_open_waits, slow);
	session__own(capture->session, &part, slow);
}
