#include "libtrace/events/exec_arguments.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/io/escape.h"

static const char *next(const char *argument)
{
	return argument + strlen(argument) + 1;
}

/* A line has the path in place of the first argument, and of an interpreter and its own. */
static const char *find_shown(const struct exec_arguments *arguments, bool is_script)
{
	const char *second =
		arguments->first < arguments->end ? next(arguments->first) : arguments->end;

	for (const char *at = second; is_script && at < arguments->end; at = next(at)) {
		if (strcmp(at, arguments->text) == 0)
			return next(at);
	}
	return second;
}

void exec_arguments__read(struct exec_arguments *arguments, const struct exec_event *event,
			  size_t max_count)
{
	size_t size = MIN(event->text_size, EXEC_TEXT_BYTES), count = 0;

	memcpy(arguments->text, event->text, size);
	arguments->text[size] = '\0';
	arguments->is_cut = event->is_cut;
	arguments->ends_in_part = size && arguments->text[size - 1];
	arguments->first = next(arguments->text);
	arguments->end = arguments->text + size;
	for (const char *at = arguments->first; max_count && at < arguments->end; at = next(at)) {
		if (count++ == max_count) {
			arguments->end = at;
			arguments->is_cut = true;
			arguments->ends_in_part = false;
			break;
		}
	}
	arguments->shown = find_shown(arguments, event->is_script);
}

const char *exec_arguments__join(const struct exec_arguments *arguments,
				 char line[static EXEC_TEXT_BYTES + 1])
{
	char *end = stpcpy(line, arguments->text);

	for (const char *at = arguments->shown; at < arguments->end; at = next(at)) {
		*end++ = ' ';
		end = stpcpy(end, at);
	}
	return line;
}

static void print_word(const struct exec_arguments *arguments, const char *word, FILE *out)
{
	const char *quote = arguments->is_quoted ? "\"" : "";

	fputs(quote, out);
	escape__print(word, arguments->is_quoted ? "\"\\" : "", out);
	fputs(quote, out);
}

static void print_arguments(const struct cell *cell, FILE *out)
{
	const struct exec_arguments *arguments = cell->column->context;

	print_word(arguments, arguments->text, out);
	for (const char *at = arguments->shown; at < arguments->end; at = next(at)) {
		putc(' ', out);
		print_word(arguments, at, out);
	}
	if (arguments->is_cut)
		fputs(arguments->ends_in_part ? "..." : " ...", out);
}

static void write_arguments(const struct cell *cell, struct json *json)
{
	const struct exec_arguments *arguments = cell->column->context;

	json__string(json, "path", arguments->text);
	json__begin_array(json, "argv");
	for (const char *at = arguments->first; at < arguments->end; at = next(at))
		json__string(json, NULL, at);
	json__end_array(json);
	json__bool(json, "truncated", arguments->is_cut);
}

const struct cell_type cell__exec_arguments = { .print = print_arguments,
						.write = write_arguments };
