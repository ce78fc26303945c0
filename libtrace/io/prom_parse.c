/*
 * The parser takes the names, labels and values, and passes over what is fixed, such as the bounds.
 * It checks those by writing the result out again and comparing.
 */
#include "libtrace/io/prom_parse.h"

#include <ctype.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"

#define NAME_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

struct lines {
	char *rest;
	size_t number;
};

/* Past the end, lines are empty, which no rule accepts. */
static char *next_line(struct lines *lines)
{
	static char none[1];

	lines->number++;
	return strsep(&lines->rest, "\n") ?: none;
}

static size_t name_length(const char *text)
{
	return strspn(text, NAME_START) ? strspn(text, NAME_START DIGITS) : 0;
}

/* The length of text up to an unescaped `end`, or SIZE_MAX if it is not fit to be served. */
static size_t escaped_length(const char *text, char end)
{
	const char *cursor = text;

	while (*cursor != end) {
		uint32_t character;
		size_t length = text__decode(cursor, &character);

		if (!length || !text__is_printable(character))
			return SIZE_MAX;
		if (character == '\\' && (!cursor[1] || (cursor[1] != '\\' && cursor[1] != end)))
			return SIZE_MAX;
		cursor += character == '\\' ? 2 : length;
	}
	return (size_t)(cursor - text);
}

static bool are_labels(const char *text)
{
	for (;;) {
		size_t length = name_length(text);

		if (!length || !text__starts_with(text + length, "=\""))
			return false;
		text += length + 2;
		length = escaped_length(text, '"');
		if (length == SIZE_MAX)
			return false;
		text += length + 1;
		if (*text != ',')
			return !*text;
		text++;
	}
}

/* Cuts the value off the end of a sample's line. */
static bool take_value(char *line, prom_value *ret_value)
{
	char *space = strrchr(line, ' ');
	uint64_t whole;

	if (!space)
		return false;
	*space = '\0';

	char *fraction = space + 1;

	if (parse__u64(strsep(&fraction, "."), &whole))
		return false;
	*ret_value = PROM_COUNT(whole);
	for (uint32_t place = 100000000; fraction && *fraction; fraction++, place /= 10) {
		if (!strchr(DIGITS, *fraction))
			return false;
		*ret_value += (prom_value)place * (uint32_t)(*fraction - '0');
	}
	return true;
}

static bool parse_sample(char *line, struct prom_series *series)
{
	if (!take_value(line, &series->value))
		return false;
	series->labels = line + name_length(line);
	if (!*series->labels)
		return true;
	if (*series->labels++ != '{' || !text__ends_with(series->labels, "}"))
		return false;
	series->labels[strlen(series->labels) - 1] = '\0';
	return are_labels(series->labels);
}

static bool parse_series(struct lines *lines, struct prom_metric *metric)
{
	struct prom_series series = {};
	bool is_histogram = metric->type == PROM_HISTOGRAM;

	for (size_t i = 0; is_histogram && i < PROM_BUCKETS; i++) {
		if (!take_value(next_line(lines), &series.buckets[i]) ||
		    (i && series.buckets[i] < series.buckets[i - 1]))
			return false;
	}
	if (!parse_sample(next_line(lines), &series))
		return false;
	if (is_histogram)
		next_line(lines); /* the count, which repeats the last bucket */
	prom_metric__add_series(metric, &series);
	return true;
}

static struct prom_metric *parse_heading(struct lines *lines, struct prom *prom)
{
	char *line = next_line(lines);

	if (!text__starts_with(line, "# HELP tracewell_") ||
	    prom->metrics.count == PROM_MAX_METRICS)
		return NULL;

	char *help = line + strlen("# HELP "), *name = strsep(&help, " ");

	if (!help || name[name_length(name)] || escaped_length(help, '\0') == SIZE_MAX)
		return NULL;
	line = next_line(lines);
	for (enum prom_type type = 0; prom_type_names[type]; type++) {
		if (text__ends_with(line, prom_type_names[type]))
			return prom__metric(prom, type, name, help);
	}
	return NULL;
}

static bool parse_metrics(struct lines *lines, struct prom *prom)
{
	struct prom_metric *metric = NULL;

	next_line(lines);
	while (!text__starts_with(lines->rest ?: "", PROM_LAST_LINE)) {
		if (!metric || text__starts_with(lines->rest ?: "", "#")) {
			metric = parse_heading(lines, prom);
			if (!metric)
				return false;
		} else if (!parse_series(lines, metric)) {
			return false;
		}
	}
	return true;
}

static int compare_with_own_text(const struct prom *prom, const char *text, size_t size,
				 size_t *ret_line)
{
	OWNED_MEM char *own = NULL;
	size_t own_size, same = 0;
	FILE *stream = open_memstream(&own, &own_size);

	if (!stream)
		return -ENOMEM;
	prom__write(prom, stream);
	if (fclose(stream))
		return -ENOMEM;

	*ret_line = 1;
	for (; same < MIN(size, own_size) && own[same] == text[same]; same++)
		*ret_line += text[same] == '\n';
	return same == size && same == own_size ? 0 : -EBADMSG;
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r';
}

/* Undoes what saving in an editor may do: blanks and CRs at the ends of lines, and of the file. */
static char *tidy(const char *text, size_t size, size_t *ret_size)
{
	char *tidied = mem__alloc(size + 2, 1);
	size_t length = 0;

	while (size && isspace((unsigned char)text[size - 1]))
		size--;
	for (size_t i = 0; i < size; i++) {
		while (text[i] == '\n' && length && is_blank(tidied[length - 1]))
			length--;
		tidied[length++] = text[i];
	}
	memcpy(tidied + length, "\n", sizeof("\n"));
	*ret_size = length + 1;
	return tidied;
}

int prom__parse(struct prom *prom, const char *text, size_t size, size_t *ret_line)
{
	if (!size)
		return 0;

	OWNED_MEM char *tidied = tidy(text, size, &size);
	OWNED_MEM char *copy = mem__copy(tidied, size + 1);
	struct lines lines = { .rest = copy };

	if (!text__starts_with(copy, PROM_FIRST_LINE_STEM))
		return -ENOEXEC;
	if (strtoul(copy + strlen(PROM_FIRST_LINE_STEM), NULL, 10) > PROM_FORMAT)
		return -EPROTONOSUPPORT;
	if (!parse_metrics(&lines, prom)) {
		*ret_line = lines.number;
		return -EBADMSG;
	}
	return compare_with_own_text(prom, tidied, size, ret_line);
}
