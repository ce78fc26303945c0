/* A stack on each line, with one count, or with two as difffolded.pl writes them. */
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/profile/read/formats.h"

#define COMM_MAX_LENGTH 15

/* A line of one name, at either end of the file. It is a thread with no frames, or a title. */
struct lone_name {
	size_t line;
	uint32_t node;
};

struct folded_file {
	struct stack_reader *reader;
	struct lone_name first, last;
	bool has_callers;
};

/* The word after the last blank, or NULL. */
static char *last_word(char *text)
{
	for (char *at = text + strlen(text); at > text; at--)
		if (at[-1] == ' ' || at[-1] == '\t')
			return at;
	return NULL;
}

static bool take_count(char *line, double *ret_count)
{
	char *word = last_word(line);

	if (!word || !stack_line__parse_count(word, ret_count))
		return false;
	word[-1] = '\0';
	stack_line__trim(line);
	return true;
}

/* A thread with no frames is a stack of one field. So is any text that ends in a number. */
static const char *why_no_stack(const char *text)
{
	if (text__starts_with(text, "# "))
		return "a comment";
	if (!text[strspn(text, ";" BLANKS)])
		return "a count with no stack";
	if (strchr(text, ';'))
		return NULL;
	if (strlen(text) > COMM_MAX_LENGTH && strchr(text, ' ') != strrchr(text, ' ') &&
	    !strpbrk(text, "(<["))
		return "a title, not a stack";
	if (strchr(":=,", text[strlen(text) - 1]) || strcasecmp(text, "total") == 0)
		return "a labelled figure, not a stack";
	return text[strspn(text, DIGITS BLANKS ".,:-")] ? NULL : "only numbers";
}

int folded__counts(char *line)
{
	double count;

	if (!take_count(line, &count) || why_no_stack(line))
		return 0;
	return 1 + take_count(line, &count);
}

static int count_stack(struct folded_file *file, char *line, double count, double before)
{
	struct stack_reader *reader = file->reader;
	/* Markers and most kernel threads are like no title. */
	bool is_lone = !strpbrk(line, ";/[");
	int err;

	file->has_callers |= !!strchr(line, ';');
	/* stackcount's lines have no thread, and count calls even if those are the scheduler's. */
	reader->awake += line[0] == ';';
	for (char *name; (name = strsep(&line, ";"));) {
		name = stack_line__trim(name);
		if (*name)
			stack_reader__push(reader, name, KIND_FROM_NAME);
	}
	err = stack_reader__count(reader, count, before);
	file->last = (struct lone_name){ is_lone ? reader->lines.last : 0, reader->last_node };
	if (reader->lines.used == 1)
		file->first = file->last;
	return err;
}

static void doubt_lone_name(const struct folded_file *file, const struct lone_name *name)
{
	struct stack_reader *reader = file->reader;

	if (!reader->doubt && name->line && file->has_callers &&
	    reader->graph->nodes.items[name->node].first_child == FLAME_ROOT)
		reader->doubt = flame_graph__printf(
			reader->graph,
			"line %zu is counted as a thread with no frames; remove it if it is a title",
			name->line);
}

static int use_line(void *context, char *line)
{
	struct folded_file *file = context;
	struct stack_reader *reader = file->reader;
	double count, before = 0, number;
	const char *reason;
	char *word;

	line = stack_line__trim(line);
	if (!*line)
		return 0;
	if (!take_count(line, &count))
		return stack_reader__skip(reader,
					  "no count, such as 12 or 0.5, at the end of the line");
	if (reader->compares && !take_count(line, &before))
		return stack_reader__skip(reader, "one count, where most lines have two");
	reason = why_no_stack(line);
	if (reason)
		return stack_reader__skip(reader, reason);

	word = last_word(line);
	if (!reader->doubt && word && stack_line__parse_count(word, &number))
		reader->doubt = flame_graph__printf(
			reader->graph,
			"line %zu has a number before its count, which is taken as part of a name",
			reader->lines.last);
	return count_stack(file, line, count, before);
}

int folded__read(struct stack_reader *reader, FILE *in)
{
	struct folded_file file = { .reader = reader };
	int err;

	if (reader->compares)
		reader->doubt = "the lines have two counts, which are taken as before and after";
	err = line__read_all(in, READER_MAX_LINE_BYTES, &reader->lines, use_line, &file);
	doubt_lone_name(&file, &file.first);
	doubt_lone_name(&file, &file.last);
	/* With no caller anywhere, it is other text in which some lines end in a number. */
	if (!reader->asleep && !reader->awake && reader->lines.skipped >= reader->lines.used)
		reader->lines.used = 0;
	return err;
}
