#include "libtrace/profile/stack_fields.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"

static const struct frame truncated_frame = { .name = STACK_TRUNCATED_NAME, .kind = FRAME_MARKER };

static bool has_frames(const struct stack *stack)
{
	return stack && (stack->count || stack->truncated);
}

static void add_field(struct stack_fields *fields, struct stack_field field,
		      enum stack_field_role role, const struct frame *frame)
{
	field.role = role;
	field.frame = frame;
	VEC_PUSH(&fields->list, field);
}

static void add_name(struct stack_fields *fields, struct stack_field owner,
		     const struct stack_style *style)
{
	owner.shows_pid = style->pids && !task_stacks__is_marker(owner.task);
	add_field(fields, owner, STACK_FIELD_TASK, NULL);
}

static void add_half(struct stack_fields *fields, struct stack_field owner,
		     const struct stack *stack)
{
	if (!stack)
		return;
	if (stack->truncated)
		add_field(fields, owner, STACK_FIELD_FRAME, &truncated_frame);
	for (uint32_t i = stack->count; i-- > 0;)
		add_field(fields, owner, STACK_FIELD_FRAME, stack->frames[i]);
}

static void add_task(struct stack_fields *fields, struct stack_field owner,
		     enum stack_layout layout, const struct stack_style *style)
{
	const struct task_stacks *task = owner.task;
	bool divided = has_frames(task->user) && has_frames(task->kernel);

	/* BCC's stackcount prints the delimiter next to a missing half too. */
	if (layout == STACK_LAYOUT_EVENTS)
		divided = !task_stacks__is_marker(task);

	add_name(fields, owner, style);
	add_half(fields, owner, task->user);
	if (style->delimited && divided)
		add_field(fields, owner, STACK_FIELD_DELIMITER, NULL);
	add_half(fields, owner, task->kernel);
}

static void reverse_from(struct stack_fields *fields, size_t first)
{
	struct stack_field *items = fields->list.items;

	for (size_t end = fields->list.count; first + 1 < end; first++, end--) {
		struct stack_field kept = items[first];

		items[first] = items[end - 1];
		items[end - 1] = kept;
	}
}

void stack_fields__collect(struct stack_fields *fields, const struct sample *sample,
			   enum stack_layout layout, const struct stack_style *style)
{
	struct stack_field task = { .task = sample->tasks, .labels = sample->labels };
	size_t hops = MIN(sample->hops, stack_layout__hops(layout));

	fields->list.count = 0;
	if (style->per_service && task.labels && labels__find(task.labels, "service"))
		add_field(fields, task, STACK_FIELD_SERVICE, NULL);
	if (layout != STACK_LAYOUT_WAKER)
		add_task(fields, task, layout, style);
	for (size_t hop = 1; hop < hops; hop++) {
		struct stack_field waker = { .task = &sample->tasks[hop], .of_waker = true };

		if (layout == STACK_LAYOUT_WAKER) {
			add_task(fields, waker, layout, style);
			continue;
		}
		add_field(fields, waker, STACK_FIELD_HANDOVER, NULL);

		size_t start = fields->list.count;

		add_task(fields, waker, layout, style);
		reverse_from(fields, start);
	}
	if (layout == STACK_LAYOUT_WAKER)
		add_name(fields, task, style);
}

void stack_fields__done(struct stack_fields *fields)
{
	VEC_DONE(&fields->list);
}

const char *stack_field__name(const struct stack_field *field)
{
	const char *name;

	if (field->role == STACK_FIELD_DELIMITER)
		return STACK_DELIMITER_NAME;
	if (field->role == STACK_FIELD_HANDOVER)
		return STACK_HANDOVER_NAME;
	if (field->role == STACK_FIELD_SERVICE)
		return labels__find(field->labels, "service")->value;
	name = field->role == STACK_FIELD_TASK ? field->task->comm : field->frame->name;
	return name && name[0] ? name : "[unnamed]";
}

char *stack_field__describe(const struct stack_field *field)
{
	const struct frame *frame = field->frame;
	const char *name = stack_field__name(field);

	if (field->shows_pid)
		return mem__printf("%s-%u", name, field->task->tgid);
	return frame && frame->file ? mem__printf("%s (%s:%u)", name, frame->file, frame->line)
				    : mem__strdup(name);
}

/* Only its file tells a script's function from others of that name. */
char *stack_field__function(const struct stack_field *field)
{
	const struct frame *frame = field->frame;
	const char *name = stack_field__name(field);

	return frame && frame->file && frame->kind == FRAME_INTERPRETED && !frame->java
		       ? mem__printf("%s (%s)", name, frame->file)
		       : mem__strdup(name);
}

bool stack_field__is_hidden(const struct stack_field *field, enum stack_layout layout,
			    const struct stack_style *style)
{
	return field->role == STACK_FIELD_TASK && layout == STACK_LAYOUT_EVENTS &&
	       !style->per_process && !task_stacks__is_marker(field->task);
}

bool task_stacks__is_marker(const struct task_stacks *task)
{
	return !task->tgid && !task->tid && task->comm && task->comm[0] == '[';
}

const char *frame__annotation(const struct frame *frame)
{
	if (frame->inlined)
		return "_[i]";
	if (frame->kind == FRAME_KERNEL)
		return "_[k]";
	if (frame->kind == FRAME_JIT || frame->java)
		return "_[j]";
	return "";
}

uint64_t stack_unit__printed(enum stack_unit unit, uint64_t weight)
{
	uint64_t nearest_us;

	if (unit != STACK_UNIT_NS)
		return weight;
	nearest_us = weight / NSEC_PER_USEC + (weight % NSEC_PER_USEC >= NSEC_PER_USEC / 2);
	return MAX(nearest_us, 1);
}
