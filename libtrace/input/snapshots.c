#include "libtrace/input/snapshots.h"

#include <jansson.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/input/line.h"
#include "libtrace/input/snapshot_json.h"

static void skip(struct snapshot_reader *reader, const char *reason, const char *key)
{
	if (reader->skipped++)
		return;
	reader->first_skipped_line = reader->line;
	snprintf(reader->first_skipped_reason, sizeof(reader->first_skipped_reason), "%s%s", reason,
		 key ?: "");
}

static int use_object(struct snapshot_reader *reader, const json_t *object)
{
	struct snapshot snapshot = {};
	const char *key = NULL;
	int err = snapshot_json__parse(object, reader->pool, &snapshot, &key);

	if (err == -EBADMSG) {
		skip(reader, "a missing or wrong value for ", key);
		err = 0;
	} else if (!err) {
		reader->used++;
		err = reader->handle(&snapshot, reader->context);
	}
	hist__done(&snapshot.hist);
	return err;
}

/* Joining files with cat can put a byte-order mark anywhere, and two objects on one line. */
static int use_line(void *context, char *text)
{
	struct snapshot_reader *reader = context;
	const char *end = text + strlen(text);

	for (;;) {
		json_error_t error;

		text += strspn(text, " \t");
		if (text__starts_with(text, BYTE_ORDER_MARK)) {
			text += strlen(BYTE_ORDER_MARK);
			continue;
		}
		if (!*text)
			return 0;
		if (*text != '{') {
			skip(reader, "not a JSON object", NULL);
			return 0;
		}

		json_auto_t *object =
			json_loadb(text, (size_t)(end - text),
				   JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);

		if (!object) {
			skip(reader,
			     text + error.position >= end ? "a JSON object that is cut short"
							  : "invalid JSON",
			     NULL);
			return 0;
		}

		int err = use_object(reader, object);

		if (err)
			return err;
		text += error.position;
	}
}

int snapshot_reader__read(struct snapshot_reader *reader, FILE *in)
{
	return line__read_all(in, SNAPSHOT_MAX_LINE_BYTES, &reader->line, use_line, reader);
}
