#include "libtrace/profile/folded.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/stack_fields.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define ANNOTATION_LENGTH 4 /* of "_[k]" */
#define COMM_MAX_LENGTH 15

static char *trim(char *text)
{
	size_t length;

	text += strspn(text, BLANKS);
	for (length = strlen(text);
	     length && (text[length - 1] == ' ' || text[length - 1] == '\t');)
		length--;
	text[length] = '\0';
	return text;
}

/* Such as 12, 0.5 or 1.5e6. strtod() alone would take "nan", "0x10" and "-1" too. */
static bool parse_count(const char *text, double *ret_count)
{
	char *end;

	if (!strspn(text, DIGITS ".") || text[strspn(text, DIGITS ".eE+-")])
		return false;
	*ret_count = strtod(text, &end);
	return !*end;
}

/* The word after the last blank, or NULL. */
static char *last_word(char *text)
{
	for (char *at = text + strlen(text); at > text; at--)
		if (at[-1] == ' ' || at[-1] == '\t')
			return at;
	return NULL;
}

/* A title that ends in a number, such as "Profile of process 4242", is longer than any thread's. */
static bool is_sentence(const char *stack)
{
	return !strchr(stack, ';') && strlen(stack) > COMM_MAX_LENGTH &&
	       strchr(stack, ' ') != strrchr(stack, ' ');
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

/* `rest` is the fields after this one, or NULL. */
static uint32_t field_label(struct folded_reader *reader, char *name, const char *rest,
			    struct position *position)
{
	char annotation = take_annotation(name);

	text__make_printable(name);
	if (strcmp(name, STACK_HANDOVER_NAME) == 0 && !position->of_waker) {
		reader->has_wakers = position->of_waker = true;
		position->in_kernel = rest && strstr(rest, ";" STACK_DELIMITER_NAME ";");
		position->previous = FLAME_SEPARATOR;
	} else if (strcmp(name, STACK_DELIMITER_NAME) == 0) {
		position->in_kernel = !position->of_waker;
		position->previous = FLAME_SEPARATOR;
	} else {
		position->previous = guess_kind(name, annotation, position);
	}
	return flame_graph__add_label(reader->graph, name, position->previous,
				      position->of_waker || annotation == 'w');
}

static int add_stack(struct folded_reader *reader, char *stack, double count)
{
	struct position position = { .previous = FLAME_SEPARATOR };
	struct flame_graph *graph = reader->graph;
	uint32_t node = FLAME_ROOT;
	size_t frames = 0;

	for (char *name; (name = strsep(&stack, ";"));) {
		name = trim(name);
		if (!*name)
			continue;
		if (++frames > FOLDED_MAX_FRAMES)
			return -ELOOP;
		node = flame_graph__child(graph, node, field_label(reader, name, stack, &position));
		if (graph->nodes.count > FOLDED_MAX_NODES)
			return -ENOSPC;
	}
	graph->nodes.items[node].self[reader->series] += count;
	reader->lines.used++;
	return 0;
}

static int skip(struct folded_reader *reader, const char *reason)
{
	line_tally__skip(&reader->lines, "%s", reason);
	return 0;
}

static int use_line(void *context, char *line)
{
	struct folded_reader *reader = context;
	double count, earlier_count;
	char *word;

	line = trim(line__skip_padding(line));
	if (!*line)
		return 0;

	word = last_word(line);
	if (!word || !parse_count(word, &count))
		return skip(reader, "no count, such as 12 or 0.5, at the end of the line");
	word[-1] = '\0';
	line = trim(line);
	if (!strchr(line, ';') && text__starts_with(line, "# "))
		return skip(reader, "a comment");
	if (!reader->lines.used && is_sentence(line))
		return skip(reader, "a title above the stacks");
	if (count > FOLDED_MAX_COUNT)
		return -ERANGE;

	word = last_word(line);
	reader->with_two_counts += word && parse_count(word, &earlier_count);
	return add_stack(reader, line, count);
}

int folded_reader__read(struct folded_reader *reader, FILE *in)
{
	return line__read_all(in, FOLDED_MAX_LINE_BYTES, &reader->lines, use_line, reader);
}
