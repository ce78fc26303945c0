#include "libtrace/stacks/stack_cell.h"

#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/stack_fields.h"

struct event_stack event_stack__find(struct stack_capture *capture, uint64_t kernel_id,
				     uint64_t user_id, bool was_lost)
{
	struct task_stacks task = stack_capture__find(capture, kernel_id, user_id, was_lost);

	return (struct event_stack){ task, &capture->options->style,
				     was_lost || (kernel_id && !task.kernel) ||
					     (user_id && !task.user) };
}

struct event_stack event_stack__name(struct stack_capture *capture,
				     const struct stored_stack *kernel,
				     const struct stored_stack *user, bool was_lost)
{
	struct task_stacks task = { .kernel = naming__stack(capture->naming, kernel),
				    .user = naming__stack(capture->naming, user) };

	if (was_lost)
		capture->events_without_stack++;
	else
		stack_summary__add(&capture->summary, &task, 1, 1);
	return (struct event_stack){ task, &capture->options->style, was_lost };
}

static char *describe(const struct stack_field *field, const struct stack_style *style)
{
	const struct frame *frame = field->frame;

	if (!style->offsets || !frame || frame->kind == FRAME_MARKER ||
	    frame->kind == FRAME_INTERPRETED)
		return stack_field__describe(field);

	OWNED_MEM char *name = mem__printf("%s+0x%" PRIx64, frame->name, frame->offset);
	struct frame with_offset = *frame;

	with_offset.name = name;
	return stack_field__describe(
		&(struct stack_field){ .role = STACK_FIELD_FRAME, .frame = &with_offset });
}

/* The visitor may change the text. */
static void visit_frames(const struct event_stack *stack, const struct stack_style *style,
			 void (*visit)(char *text, void *out), void *out)
{
	struct sample sample = { .hops = 1, .tasks = &stack->task };
	struct stack_fields fields = {};

	stack_fields__collect(&fields, &sample, STACK_LAYOUT_WAITS, style);
	/* The first is the task's name. */
	for (size_t i = fields.list.count; --i;) {
		OWNED_MEM char *text = describe(&fields.list.items[i], style);

		visit(text, out);
	}
	if (stack->is_lost)
		visit((char[]){ "[lost]" }, out);
	stack_fields__done(&fields);
}

static void print_frame(char *text, void *out)
{
	text__make_printable(text);
	fprintf(out, "    %s\n", text);
}

static void print_stack(const struct cell *cell, FILE *out)
{
	const struct event_stack *stack = cell->field;

	visit_frames(stack, stack->style, print_frame, out);
	fputc('\n', out);
}

static void write_frame(char *text, void *json)
{
	json__string(json, NULL, text);
}

static void write_stack(const struct cell *cell, struct json *json)
{
	json__begin_array(json, cell->column->key);
	visit_frames(cell->field, &(struct stack_style){}, write_frame, json);
	json__end_array(json);
}

const struct cell_type cell__event_stack = { .print_below = print_stack, .write = write_stack };
