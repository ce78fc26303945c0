#include "libtrace/profile/stack_text.h"

#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/stack_merge.h"

#define NUMBER_TEXT_SIZE 24

static void format_address(char text[static NUMBER_TEXT_SIZE], const struct frame *frame,
			   enum stack_layout layout, const struct stack_style *style)
{
	text[0] = '\0';
	if (frame->kind == FRAME_MARKER || !(style->addresses || layout == STACK_LAYOUT_WAKER))
		return;
	if (layout == STACK_LAYOUT_WAKER || layout == STACK_LAYOUT_EVENTS)
		snprintf(text, NUMBER_TEXT_SIZE, "%-16" PRIx64 " ", frame->address);
	else if (frame->kind == FRAME_KERNEL)
		snprintf(text, NUMBER_TEXT_SIZE, "0x%-16" PRIx64 " ", frame->address);
	else
		snprintf(text, NUMBER_TEXT_SIZE, "0x%016" PRIx64 " ", frame->address);
}

/* A placeholder has no start to count from, and interpreted code has no instructions. */
static bool has_offset(const struct frame *frame)
{
	if (frame->kind == FRAME_MARKER || frame->kind == FRAME_INTERPRETED)
		return false;
	return !(frame->unnamed && text__ends_with(frame->name, "]"));
}

static char *render_frame(const struct stack_field *field, enum stack_layout layout,
			  const struct stack_style *style)
{
	const struct frame *frame = field->frame;
	bool with_module = layout == STACK_LAYOUT_SAMPLES && frame->module;
	bool with_offset =
		style->offsets || layout == STACK_LAYOUT_SAMPLES || layout == STACK_LAYOUT_WAKER;
	char address[NUMBER_TEXT_SIZE], offset[NUMBER_TEXT_SIZE] = "";
	OWNED_MEM char *source = NULL;
	OWNED_MEM char *module = NULL;

	format_address(address, frame, layout, style);
	if (with_offset && has_offset(frame))
		snprintf(offset, sizeof(offset), "+0x%" PRIx64, frame->offset);
	if (frame->file)
		source = mem__printf(" (%s:%u)", frame->file, frame->line);
	if (with_module)
		module = mem__printf(" [%s]", frame->module->name);
	return mem__printf("%s%s%s%s%s%s", layout == STACK_LAYOUT_EVENTS ? "  " : "    ", address,
			   stack_field__name(field), offset, source ?: "", module ?: "");
}

static char *render_task(const struct stack_field *field, enum stack_layout layout)
{
	const char *role = field->of_waker ? "waker:" : "target:";
	const char *name = stack_field__name(field);
	const struct task_stacks *task = field->task;

	switch (layout) {
	case STACK_LAYOUT_SAMPLES:
		return mem__printf("    %-16s %s (%u)", "-", name, task->tgid);
	case STACK_LAYOUT_WAITS:
		return mem__printf("    %-16s %s (%u)", "-", name, task->tid);
	case STACK_LAYOUT_WAKER:
		return mem__printf("    %-16s %s", role, name);
	case STACK_LAYOUT_CHAIN:
		return mem__printf("    %-16s %s %u", role, name, task->tid);
	default:
		return mem__printf("    %s [%u]", name, task->tgid);
	}
}

static char *render_field(const struct stack_field *field, enum stack_layout layout,
			  const struct stack_style *style)
{
	char *text;

	if (stack_field__is_hidden(field, layout, style))
		return mem__strdup("");
	if (field->role == STACK_FIELD_HANDOVER)
		return mem__printf("    %-16s --", "--");
	if (field->role == STACK_FIELD_DELIMITER)
		return mem__strdup(layout == STACK_LAYOUT_CHAIN ? "    -" : "    --");

	if (field->role == STACK_FIELD_SERVICE)
		text = mem__printf("    %-*s %s", layout == STACK_LAYOUT_EVENTS ? 0 : 16,
				   "service:", stack_field__name(field));
	else
		text = field->frame ? render_frame(field, layout, style)
				    : render_task(field, layout);
	text__make_printable(text);
	return text;
}

void stack_text__write(const struct stack_profile *profile, const struct stack_style *style,
		       FILE *out)
{
	int indent = profile->layout == STACK_LAYOUT_EVENTS ? 4 : 8;
	struct stack_merge merge;

	stack_merge__init(&merge, profile, style, render_field);
	fputc('\n', out);
	VEC_FOR_EACH(&merge.stacks, stack) {
		size_t count;
		const char *const *texts = stack_merge__texts(&merge, stack, &count);

		for (size_t i = count; i-- > 0;) {
			if (!texts[i][0])
				continue;
			fputs(texts[i], out);
			fputc('\n', out);
		}
		fprintf(out, "%*s%" PRIu64 "\n\n", indent, "",
			stack_unit__printed(profile->unit, stack->weight));
	}
	stack_merge__done(&merge);
}
