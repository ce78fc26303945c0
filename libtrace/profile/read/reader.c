#include "libtrace/profile/read/reader.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/profile/flame_source.h"
#include "libtrace/profile/stack_fields.h"

#define ANNOTATION_LENGTH 4 /* of "_[k]" */

void stack_reader__done(struct stack_reader *reader)
{
	VEC_DONE(&reader->frames);
	VEC_DONE(&reader->names);
}

void stack_reader__push(struct stack_reader *reader, const char *name, enum flame_kind kind)
{
	size_t size = strlen(name) + 1;

	if (reader->frames.count == READER_MAX_FRAMES ||
	    reader->names.count > READER_MAX_LINE_BYTES) {
		reader->too_deep = true;
		return;
	}
	if (!reader->frames.count)
		reader->first_line = reader->lines.last;
	VEC_PUSH(&reader->frames, (struct gathered_frame){ reader->names.count, kind });
	VEC_RESERVE(&reader->names, size);
	memcpy(reader->names.items + reader->names.count, name, size);
	reader->names.count += size;
}

char *stack_reader__name(const struct stack_reader *reader, size_t frame)
{
	return reader->names.items + reader->frames.items[frame].name;
}

void stack_reader__reverse(struct stack_reader *reader, size_t first, size_t end)
{
	struct gathered_frame *items = reader->frames.items;

	for (; first + 1 < end; first++, end--) {
		struct gathered_frame kept = items[first];

		items[first] = items[end - 1];
		items[end - 1] = kept;
	}
}

/* What the fields before this one say about it. */
struct position {
	bool of_waker, in_kernel;
	enum flame_kind previous;
};

/* Removes "_[k]" and the like from a name, and returns its letter or 0. */
static char take_annotation(char *name)
{
	size_t length = strlen(name);
	char *suffix = name + length - MIN(length, ANNOTATION_LENGTH);

	if (length <= ANNOTATION_LENGTH || suffix[0] != '_' || suffix[1] != '[' ||
	    suffix[3] != ']' || !strchr("kjiw", suffix[2]))
		return 0;
	*suffix = '\0';
	return suffix[2];
}

static enum flame_kind guess_kind(const char *name, char annotation,
				  const struct position *position)
{
	if (name[0] == '[' && text__ends_with(name, "]"))
		return FLAME_MARKER;
	if (annotation == 'k' || position->in_kernel)
		return FLAME_KERNEL;
	if (annotation == 'j')
		return FLAME_JIT;
	if (annotation == 'i' && position->previous < FLAME_MARKER)
		return position->previous;
	if (strstr(name, ".py:") || text__ends_with(name, ".py)"))
		return FLAME_INTERPRETED;
	return strstr(name, "::") ? FLAME_CXX : FLAME_NATIVE;
}

static bool has_delimiter_after(const struct stack_reader *reader, size_t frame)
{
	while (++frame < reader->frames.count)
		if (strcmp(stack_reader__name(reader, frame), STACK_DELIMITER_NAME) == 0)
			return true;
	return false;
}

static uint32_t frame_label(struct stack_reader *reader, size_t frame, struct position *position)
{
	enum flame_kind kind = reader->frames.items[frame].kind;
	char *name = stack_reader__name(reader, frame);
	char annotation = take_annotation(name);

	text__make_printable(name);
	if (kind != KIND_FROM_NAME) {
		position->previous = kind;
	} else if (strcmp(name, STACK_HANDOVER_NAME) == 0) {
		position->in_kernel = has_delimiter_after(reader, frame);
		reader->off_cpu = position->of_waker = true;
		position->previous = FLAME_SEPARATOR;
	} else if (strcmp(name, STACK_DELIMITER_NAME) == 0) {
		position->in_kernel = !position->of_waker;
		position->previous = FLAME_SEPARATOR;
	} else {
		position->previous = guess_kind(name, annotation, position);
	}
	return flame_graph__add_label(reader->graph, *name ? name : "[unnamed]", position->previous,
				      position->of_waker || annotation == 'w');
}

/* Formats differ in what they tell of a frame's kind, so an earlier file's box of the name serves.
 */
static uint32_t child_for(struct stack_reader *reader, uint32_t parent, uint32_t label)
{
	struct flame_label namesake = *flame_graph__label(reader->graph, label);
	bool is_shared = reader->earlier_nodes > 1 && parent < reader->earlier_nodes;

	for (int tried = 0; is_shared && tried < FLAME_KINDS; tried++) {
		uint32_t node = flame_graph__find_child(reader->graph, parent, &namesake);

		if (node != FLAME_ROOT && (!tried || node < reader->earlier_nodes))
			return node;
		namesake.kind = (namesake.kind + 1) % FLAME_KINDS;
	}
	return flame_graph__child(reader->graph, parent, label);
}

/* In wakeuptime's lines, the leaf is the thread that was woken. */
static void note_leaf(struct stack_reader *reader)
{
	const char *leaf = stack_reader__name(reader, reader->frames.count - 1);
	const char *caller = stack_reader__name(reader, reader->frames.count - 2);

	/* A new task waits for its first turn in schedule_tail. */
	if (strcmp(leaf, "__schedule") == 0 || strcmp(leaf, "schedule") == 0 ||
	    strcmp(leaf, "__switch_to") == 0 || text__starts_with(leaf, "finish_task_switch") ||
	    strcmp(leaf, "schedule_tail") == 0 || strcmp(caller, "try_to_wake_up") == 0)
		reader->asleep++;
	else if (leaf[0] != '[' && (caller[0] != '[' || reader->frames.count > 2))
		reader->awake++;
}

static void forget(struct stack_reader *reader)
{
	reader->frames.count = reader->names.count = 0;
	reader->too_deep = false;
}

int stack_reader__count(struct stack_reader *reader, double count, double before)
{
	struct position position = { .previous = FLAME_SEPARATOR };
	struct flame_graph *graph = reader->graph;
	uint32_t node = FLAME_ROOT;

	if (reader->too_deep)
		return -ELOOP;
	if (count > READER_MAX_COUNT || before > READER_MAX_COUNT)
		return -ERANGE;
	if (!reader->frames.count)
		stack_reader__push(reader, UNKNOWN_NAME, FLAME_MARKER);
	for (size_t i = 0; i < reader->frames.count; i++) {
		size_t known = graph->labels.count;

		node = child_for(reader, node, frame_label(reader, i, &position));
		if (graph->labels.count > known)
			reader->name_bytes += strlen(stack_reader__name(reader, i));
		if (reader->name_bytes > READER_MAX_NAME_BYTES)
			return -EFBIG;
		if (graph->nodes.count > READER_MAX_NODES)
			return -ENOSPC;
	}
	if (reader->frames.count > 1)
		note_leaf(reader);
	graph->nodes.items[node].self[reader->series] += count;
	graph->nodes.items[node].self[FLAME_OTHER] += before;
	reader->last_node = node;
	reader->lines.used++;
	forget(reader);
	return 0;
}

void stack_reader__abandon(struct stack_reader *reader, const char *reason)
{
	bool is_first = !reader->lines.skipped;

	for (size_t i = 0; i < reader->frames.count; i++)
		stack_reader__skip(reader, reason);
	if (is_first && reader->frames.count)
		reader->lines.first_skipped = reader->first_line;
	forget(reader);
}

int stack_reader__skip(struct stack_reader *reader, const char *reason)
{
	line_tally__skip(&reader->lines, "%s", reason);
	return 0;
}

void stack_reader__note_filter(struct stack_reader *reader, const char *remark)
{
	if (reader->is_filtered)
		return;
	reader->is_filtered = true;
	remark = flame_graph__printf(reader->graph, "%s", remark);
	flame_graph__add_fact(reader->graph, "filtered when saved", remark);
	reader->doubt = flame_graph__printf(reader->graph, "filtered when saved: %s", remark);
}

void stack_reader__note_event(struct stack_reader *reader, const char *event)
{
	const char *title = flame_source__title_of_waits(event);

	reader->off_cpu |= title != NULL;
	reader->graph->caption.title = title ?: reader->graph->caption.title;
}

bool stack_reader__takes(struct stack_reader *reader, const char *measure)
{
	if (!reader->measure)
		reader->measure = pool__string(&reader->graph->strings, measure);
	return strcmp(reader->measure, measure) == 0;
}
