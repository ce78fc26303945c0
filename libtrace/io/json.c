#include "libtrace/io/json.h"

#include <inttypes.h>
#include <math.h>

#include "libtrace/base/text.h"
#include "libtrace/io/timestamp.h"

static size_t plain_length(const char *text)
{
	const char *at = text;

	while (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\' && *at != '<' && *at != '>' &&
	       *at != '&')
		at++;
	return at - text;
}

static void write_quoted(FILE *out, const char *text)
{
	putc('"', out);
	while (*text) {
		size_t length = plain_length(text);
		uint32_t character = ' ';

		length = length ?: text__decode(text, &character);
		if (!length)
			fputs("\\ufffd", out);
		else if (character == '"' || character == '\\')
			fprintf(out, "\\%c", *text);
		else if (!text__is_printable(character) || character == '<' || character == '>' ||
			 character == '&')
			fprintf(out, "\\u%04" PRIx32, character);
		else
			fwrite(text, 1, length, out);
		text += length ?: 1;
	}
	putc('"', out);
}

static void begin_value(struct json *json, const char *key)
{
	if (json->needs_comma)
		putc(',', json->out);
	json->needs_comma = true;
	if (key) {
		write_quoted(json->out, key);
		putc(':', json->out);
	}
}

static void punctuate(struct json *json, char mark, bool ends_value)
{
	putc(mark, json->out);
	json->needs_comma = ends_value;
}

void json__begin_object(struct json *json, const char *key)
{
	begin_value(json, key);
	punctuate(json, '{', false);
}

void json__end_object(struct json *json)
{
	punctuate(json, '}', true);
}

void json__begin_array(struct json *json, const char *key)
{
	begin_value(json, key);
	punctuate(json, '[', false);
}

void json__end_array(struct json *json)
{
	punctuate(json, ']', true);
}

void json__begin_line(struct json *json, const char *tool, const char *host)
{
	json__begin_object(json, NULL);
	json__u64(json, "schema", JSON_SCHEMA);
	json__string(json, "tool", tool);
	json__string(json, "host", host);
}

void json__end_line(struct json *json)
{
	json__end_object(json);
	punctuate(json, '\n', false);
}

void json__string(struct json *json, const char *key, const char *text)
{
	begin_value(json, key);
	write_quoted(json->out, text);
}

void json__u64(struct json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRIu64, value);
}

void json__i64(struct json *json, const char *key, int64_t value)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRId64, value);
}

void json__double(struct json *json, const char *key, double value)
{
	begin_value(json, key);
	if (isfinite(value))
		fprintf(json->out, "%.15g", value);
	else
		fputs("null", json->out);
}

void json__null(struct json *json, const char *key)
{
	begin_value(json, key);
	fputs("null", json->out);
}

void json__bool(struct json *json, const char *key, bool value)
{
	begin_value(json, key);
	fputs(value ? "true" : "false", json->out);
}

void json__time(struct json *json, const char *key, uint64_t wall_ns)
{
	char text[TIMESTAMP_SIZE];

	json__string(json, key, timestamp__rfc3339(wall_ns, text));
}

void json__span(struct json *json, uint64_t start_ns, uint64_t end_ns)
{
	json__time(json, "start", start_ns);
	json__time(json, "end", end_ns);
}
