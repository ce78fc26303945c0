#include "libtrace/profile/stack_json.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/io/json.h"
#include "libtrace/profile/stack_merge.h"

static const char *const unit_names[] = {
	[STACK_UNIT_SAMPLES] = "samples",
	[STACK_UNIT_NS] = "ns",
	[STACK_UNIT_EVENTS] = "events",
	[STACK_UNIT_BYTES] = "bytes",
};

static const char *const kind_names[] = {
	[FRAME_NATIVE] = "native",	     [FRAME_CXX] = "c++",
	[FRAME_KERNEL] = "kernel",	     [FRAME_JIT] = "jit",
	[FRAME_INTERPRETED] = "interpreted", [FRAME_MARKER] = "marker",
};

static char *identify_task(const struct stack_field *field, enum stack_layout layout,
			   const struct stack_style *style)
{
	char *text = stack_field__is_hidden(field, layout, style)
			     ? mem__strdup("")
			     : mem__printf("%d %u %u %s", field->role, field->task->tgid,
					   field->task->tid, stack_field__name(field));

	if (!field->labels)
		return text;
	LABELS_FOR_EACH(field->labels, label)
	{
		OWNED_MEM char *rest = text;

		text = mem__printf("%s=%zu:%s %s", label->name, strlen(label->value), label->value,
				   rest);
	}
	return text;
}

/* Holds all that the writers below print of a field, and so decides which samples merge. */
static char *identify_field(const struct stack_field *field, enum stack_layout layout,
			    const struct stack_style *style)
{
	const struct frame *frame = field->frame;

	if (!frame)
		return identify_task(field, layout, style);
	return mem__printf("%d %d %" PRIx64 " %" PRIx64 " %s\n%s\n%s:%u", frame->kind,
			   frame->inlined, style->addresses ? frame->address : 0,
			   style->offsets ? frame->offset : 0, frame->name,
			   frame->module ? frame->module->name : "", frame->file ?: "",
			   frame->file ? frame->line : 0);
}

static void write_frame(struct json *json, const struct frame *frame,
			const struct stack_style *style)
{
	char address[24];

	json__begin_object(json, NULL);
	json__string(json, "name", frame->name);
	json__string(json, "kind", kind_names[frame->kind]);
	if (frame->module)
		json__string(json, "module", frame->module->name);
	if (frame->file) {
		json__string(json, "file", frame->file);
		json__u64(json, "line", frame->line);
	}
	if (frame->inlined)
		json__bool(json, "inlined", true);
	if (style->offsets && frame->kind != FRAME_MARKER)
		json__u64(json, "offset", frame->offset);
	/* A string, since many readers keep only 53 bits of a number. */
	if (style->addresses && frame->kind != FRAME_MARKER) {
		snprintf(address, sizeof(address), "0x%" PRIx64, frame->address);
		json__string(json, "address", address);
	}
	json__end_object(json);
}

static void write_task(struct json *json, const struct task_stacks *task, enum stack_layout layout,
		       const struct stack_style *style)
{
	struct sample alone = { .hops = 1, .tasks = task };
	struct stack_fields fields = {};

	stack_fields__collect(&fields, &alone, STACK_LAYOUT_SAMPLES, style);
	if (!stack_field__is_hidden(&fields.list.items[0], layout, style)) {
		json__string(json, "comm", stack_field__name(&fields.list.items[0]));
		json__u64(json, "pid", task->tgid);
		json__u64(json, "tid", task->tid);
	}
	json__begin_array(json, "stack");
	VEC_FOR_EACH(&fields.list, field)
		if (field->frame)
			write_frame(json, field->frame, style);
	json__end_array(json);
	stack_fields__done(&fields);
}

static void write_stack(struct json *json, const struct stack_profile *profile,
			const struct stack_style *style, const struct merged_stack *stack)
{
	enum stack_layout layout = profile->layout;
	const struct sample sample = stack_profile__sample(profile, stack->sample);
	size_t hops = MIN(sample.hops, stack_layout__hops(layout));
	struct task_stacks task = sample.tasks[0];

	json__begin_line(json, profile->tool ?: "", profile->host ?: "");
	json__span(json, profile->start_ns, profile->end_ns);
	if (sample.labels)
		labels__write_json(sample.labels, json);
	if (profile->event)
		json__string(json, "event", profile->event);
	if (stack_profile__has_cpu_time(profile))
		json__u64(json, "period_ns", profile->period_ns);
	if (profile->dropped_shares) {
		OWNED_MEM char *filter = mem__printf("dropped %s", profile->dropped_shares);

		json__string(json, "filter", filter);
	}
	json__string(json, "unit", unit_names[profile->unit]);
	json__u64(json, "value", stack->weight);

	if (layout == STACK_LAYOUT_WAKER)
		task.user = task.kernel = NULL;
	write_task(json, &task, layout, style);
	for (size_t hop = 1; hop < hops; hop++) {
		json__begin_object(json, "waker");
		write_task(json, &sample.tasks[hop], layout, style);
	}
	for (size_t hop = 1; hop < hops; hop++)
		json__end_object(json);
	json__end_line(json);
}

void stack_json__write(const struct stack_profile *profile, const struct stack_style *style,
		       FILE *out)
{
	struct json json = JSON_TO(out);
	struct stack_merge merge;

	stack_merge__init(&merge, profile, style, identify_field);
	VEC_FOR_EACH(&merge.stacks, stack)
		write_stack(&json, profile, style, stack);
	stack_merge__done(&merge);
}
