#include "libtrace/hist/snapshots.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "libtrace/hist/snapshot_json.h"

static int use_object(struct snapshot_reader *reader, const json_t *object)
{
	struct snapshot snapshot = {};
	const char *key = NULL;
	int err = snapshot_json__parse(object, reader->pool, &snapshot, &key);

	if (err == -EBADMSG) {
		line_tally__skip(&reader->lines, "a missing or wrong value for %s", key);
		err = 0;
	} else if (!err) {
		reader->lines.used++;
		err = reader->handle(&snapshot, reader->context);
	}
	hist__done(&snapshot.hist);
	return err;
}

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
	struct snapshot_reader *reader = context;
	const char *end = text + strlen(text);

	while (*(text = line__skip_padding(text))) {
		json_error_t error;
		json_auto_t *object =
			json_loadb(text, (size_t)(end - text),
				   JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);

		if (!json_is_object(object)) {
			line_tally__skip(&reader->lines, "%s",
					 why_not_an_object(text, end, &error));
			break;
		}

		int err = use_object(reader, object);

		if (err)
			return err;
		text += error.position;
	}
	return 0;
}

int snapshot_reader__read(struct snapshot_reader *reader, FILE *in)
{
	return line__read_all(in, SNAPSHOT_MAX_LINE_BYTES, &reader->lines, use_line, reader);
}
