/* The JSON Lines of our stack tools. */
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/json_lines.h"
#include "libtrace/profile/read/formats.h"
#include "libtrace/profile/stack_fields.h"

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static enum flame_kind kind_of(const json_t *frame)
{
	static const char *const names[] = {
		[FLAME_NATIVE] = "native",	     [FLAME_CXX] = "c++",
		[FLAME_KERNEL] = "kernel",	     [FLAME_JIT] = "jit",
		[FLAME_INTERPRETED] = "interpreted", [FLAME_MARKER] = "marker",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(text_of(frame, "kind") ?: "", names[i]) == 0)
			return i;
	return KIND_FROM_NAME;
}

static void push_task(struct stack_reader *reader, const json_t *task)
{
	const char *comm = text_of(task, "comm");
	json_t *frame;
	size_t i;

	if (comm)
		stack_reader__push(reader, comm, comm[0] == '[' ? FLAME_MARKER : FLAME_TASK);
	json_array_foreach(json_object_get(task, "stack"), i, frame)
	{
		const char *name = text_of(frame, "name") ?: UNKNOWN_NAME;
		const char *file = text_of(frame, "file");
		json_int_t line = json_integer_value(json_object_get(frame, "line"));
		OWNED_MEM char *placed =
			file ? mem__printf("%s (%s:%lld)", name, file, line) : NULL;

		stack_reader__push(reader, placed ?: name, kind_of(frame));
	}
}

/* In the order of the tool's folded line. */
static void push_tasks(struct stack_reader *reader, const json_t *object, const char *tool)
{
	const json_t *waker = json_object_get(object, "waker");
	const char *service = text_of(object, "service");

	if (service)
		stack_reader__push(reader, service, FLAME_TASK);
	if (strcmp(tool, "wakeuptime") == 0) {
		push_task(reader, waker);
		push_task(reader, object);
		return;
	}
	push_task(reader, object);
	for (; waker; waker = json_object_get(waker, "waker")) {
		size_t first = reader->frames.count + 1;

		stack_reader__push(reader, STACK_HANDOVER_NAME, KIND_FROM_NAME);
		push_task(reader, waker);
		stack_reader__reverse(reader, first, reader->frames.count);
	}
}

/* Each of memleak's reports holds what earlier ones did, if it is still allocated. */
static void note_snapshot(struct stack_reader *reader, const char *end)
{
	if (!reader->first_end)
		reader->first_end = pool__string(&reader->graph->strings, end);
	if (strcmp(reader->first_end, end) != 0)
		reader->doubt =
			"several reports of memleak are added up, so a block may count in each";
}

static int use_object(void *context, const json_t *object)
{
	struct stack_reader *reader = context;
	const char *tool = json_lines__tool(object), *unit = text_of(object, "unit");
	const char *event = text_of(object, "event");
	const json_t *value = json_object_get(object, "value");
	OWNED_MEM char *measure = NULL;
	bool is_time;

	if (!tool)
		return stack_reader__skip(reader, "JSON that no Tracewell tool wrote");
	if (!json_is_array(json_object_get(object, "stack")) || !value) {
		line_tally__pass_over(&reader->lines, tool);
		return 0;
	}
	if (!unit || !json_is_number(value) || json_number_value(value) < 0)
		return stack_reader__skip(reader, "a stack with no unit, or a bad value");
	measure = mem__printf("%s %s %s", tool, unit, event ?: "");
	if (!stack_reader__takes(reader, measure))
		return stack_reader__skip(reader, "another tool, event or unit than the first");

	if (strcmp(tool, "memleak") == 0)
		note_snapshot(reader, text_of(object, "end") ?: "");
	if (text_of(object, "filter"))
		stack_reader__note_filter(reader, text_of(object, "filter"));

	is_time = strcmp(unit, "ns") == 0;
	if (!reader->unit)
		reader->unit = is_time ? "us" : flame_graph__printf(reader->graph, "%s", unit);
	reader->off_cpu |= is_time && !event;
	stack_reader__note_event(reader, event ?: "");
	push_tasks(reader, object, tool);
	return stack_reader__count(reader, json_number_value(value) / (is_time ? NSEC_PER_USEC : 1),
				   0);
}

int stack_objects__read(struct stack_reader *reader, FILE *in)
{
	return json_lines__read(in, READER_MAX_LINE_BYTES, &reader->lines, use_object, reader);
}
