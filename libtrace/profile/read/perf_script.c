/* "COMM TID [CPU] TIME: PERIOD EVENT:" for each sample, then its frames from the leaf. */
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/profile/read/formats.h"

struct heading {
	const char *comm, *event;
	char *rest;
	double period; /* 0 if it is not shown */
};

struct script {
	struct stack_reader *reader;
	enum {
		BETWEEN_SAMPLES,
		IN_SAMPLE,
		IN_OTHER_EVENT
	} state;
	bool has_own_frame; /* from the heading's line, as a sample with no call chain has */
	double weight;
};

/* The "1234.567890:" that follows a blank, or NULL. */
static char *find_time(char *line)
{
	for (char *at = line; (at = strpbrk(at, BLANKS));) {
		char *point = ++at;

		point += strspn(at, DIGITS);
		if (point > at && *point == '.' && strspn(point + 1, DIGITS) >= 6 &&
		    point[1 + strspn(point + 1, DIGITS)] == ':')
			return at;
	}
	return NULL;
}

/* Removes the last word, if it starts and goes on with these characters and is not the only one. */
static void drop_word(char *text, const char *first, const char *characters)
{
	char *blank = strrchr(stack_line__trim(text), ' ');

	if (blank && strchr(first, blank[1]) && !blank[2 + strspn(blank + 2, characters)])
		*blank = '\0';
}

static bool parse_heading(char *line, struct heading *heading)
{
	char *time = find_time(line), *rest, *word;

	if (!time || line[0] == '#')
		return false;
	rest = stack_line__trim(strchr(time, ':') + 1);
	time[-1] = '\0';
	drop_word(line, "[", DIGITS "]");
	drop_word(line, DIGITS "-", DIGITS "/-");
	*heading = (struct heading){ .comm = stack_line__trim(line) };

	word = strsep(&rest, BLANKS);
	if (stack_line__parse_count(word, &heading->period) && rest) {
		rest = stack_line__trim(rest);
		word = strsep(&rest, BLANKS);
	}
	heading->event = word;
	heading->rest = rest ? stack_line__trim(rest) : NULL;
	if (text__ends_with(word, ":")) {
		word[strlen(word) - 1] = '\0';
		return true;
	}
	/* With no event shown, a word here names another kind of record. */
	heading->event = "";
	return !*word || heading->period > 0;
}

bool perf_script__is_heading(char *line)
{
	struct heading heading;

	return parse_heading(line, &heading);
}

static int end_sample(struct script *script)
{
	struct stack_reader *reader = script->reader;
	bool is_open = script->state == IN_SAMPLE;

	script->state = BETWEEN_SAMPLES;
	if (!is_open)
		return 0;
	stack_reader__reverse(reader, 1, reader->frames.count);
	return stack_reader__count(reader, script->weight, 0);
}

static void begin_sample(struct script *script, const struct heading *heading)
{
	struct stack_reader *reader = script->reader;
	/* A clock's periods are equal. A counter's are not, and perf report weighs by them. */
	bool by_period = heading->period > 0 && !strstr(heading->event, "-clock");
	enum flame_kind kind;
	char *name = NULL;

	if (!stack_reader__takes(reader, heading->event)) {
		script->state = IN_OTHER_EVENT;
		stack_reader__skip(reader, "a second event, which perf script --per-event-dump "
					   "would set apart");
		return;
	}
	if (!reader->unit && by_period)
		reader->unit = flame_graph__printf(reader->graph, "%s",
						   *heading->event ? heading->event : "events");
	reader->unit = reader->unit ?: "samples";
	script->state = IN_SAMPLE;
	script->weight = by_period ? heading->period : 1;
	stack_reader__push(reader, heading->comm, FLAME_TASK);
	if (heading->rest && text__ends_with(heading->rest, ")"))
		name = stack_line__perf_frame(heading->rest, &kind);
	script->has_own_frame = name;
	if (name)
		stack_reader__push(reader, name, kind);
}

static int use_line(void *context, char *line)
{
	struct script *script = context;
	struct stack_reader *reader = script->reader;
	bool is_indented = strspn(line, BLANKS);
	struct heading heading;
	enum flame_kind kind;
	char *name;
	int err;

	line = stack_line__trim(line);
	if (!*line || (line[0] == '#' && !is_indented))
		return end_sample(script);
	if (find_time(line)) {
		err = end_sample(script);
		if (parse_heading(line, &heading))
			begin_sample(script, &heading);
		else
			stack_reader__skip(reader, "a record that is not a sample");
		return err;
	}
	if (script->state == IN_OTHER_EVENT)
		return stack_reader__skip(reader, "a second event");
	name = script->state == IN_SAMPLE && is_indented ? stack_line__perf_frame(line, &kind)
							 : NULL;
	if (!name)
		return stack_reader__skip(reader, "neither a sample of perf script nor its frame");
	/* What looked like a frame was a tracepoint's arguments. */
	if (script->has_own_frame)
		reader->frames.count = 1;
	script->has_own_frame = false;
	stack_reader__push(reader, name, kind);
	return 0;
}

int perf_script__read(struct stack_reader *reader, FILE *in)
{
	struct script script = { .reader = reader };
	int err = line__read_all(in, READER_MAX_LINE_BYTES, &reader->lines, use_line, &script);

	if (!err && script.state == IN_SAMPLE && !script.has_own_frame && reader->frames.count > 1)
		reader->doubt = "no empty line ends the last sample, so its callers may be cut off";
	return err ?: end_sample(&script);
}
