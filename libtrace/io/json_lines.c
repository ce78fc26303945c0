#include "libtrace/io/json_lines.h"

#include <string.h>

struct reader {
	struct line_tally *tally;
	int (*use)(void *context, const json_t *object);
	void *context;
};

static const char *why_not_an_object(const char *text, const char *end, const json_error_t *error)
{
	if (strcmp(text, "{") == 0)
		return "indented JSON (jq -c undoes that)";
	if (text[0] == '[' && (!text[1] || text[1] == '{'))
		return "a JSON array (jq -c '.[]' splits it)";
	if (text[0] != '{')
		return "not a JSON object";
	return text + error->position >= end ? "a JSON object that is cut short" : "invalid JSON";
}

/* Joining files with cat can put two objects on one line. */
static int use_line(void *context, char *text)
{
	const struct reader *reader = context;
	const char *end = text + strlen(text);

	while (*(text = line__skip_padding(text))) {
		json_error_t error;
		json_auto_t *object =
			json_loadb(text, (size_t)(end - text),
				   JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);

		if (!json_is_object(object)) {
			line_tally__skip(reader->tally, "%s", why_not_an_object(text, end, &error));
			break;
		}

		int err = reader->use(reader->context, object);

		if (err)
			return err;
		text += error.position;
	}
	return 0;
}

int json_lines__read(FILE *in, size_t max_bytes, struct line_tally *tally,
		     int (*use)(void *context, const json_t *object), void *context)
{
	return line__read_all(in, max_bytes, tally, use_line,
			      &(struct reader){ tally, use, context });
}

const char *json_lines__tool(const json_t *object)
{
	const char *tool = json_string_value(json_object_get(object, "tool"));
	bool is_word =
		tool && *tool && !tool[strspn(tool, "abcdefghijklmnopqrstuvwxyz0123456789_")];

	return is_word && json_is_number(json_object_get(object, "schema")) ? tool : NULL;
}
