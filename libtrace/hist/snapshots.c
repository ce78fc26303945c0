#include "libtrace/hist/snapshots.h"

#include <errno.h>

#include "libtrace/hist/snapshot_json.h"
#include "libtrace/io/json_lines.h"

static int use_object(void *context, const json_t *object)
{
	struct snapshot_reader *reader = context;
	struct snapshot snapshot = {};
	const char *key = NULL, *tool = json_lines__tool(object);

	/* With one of the two keys, it is a damaged snapshot. */
	if (tool && !json_object_get(object, "buckets") && !json_object_get(object, "val_type")) {
		line_tally__pass_over(&reader->lines, tool);
		return 0;
	}

	int err = snapshot_json__parse(object, reader->pool, &snapshot, &key);

	if (err == -EBADMSG) {
		line_tally__skip(&reader->lines, "a missing or wrong value for %s", key);
		err = 0;
	} else if (!err) {
		reader->lines.used++;
		err = reader->handle(&snapshot, reader->context);
	}
	hist__done(&snapshot.hist);
	blame__done(&snapshot.blame);
	return err;
}

int snapshot_reader__read(struct snapshot_reader *reader, FILE *in)
{
	return json_lines__read(in, SNAPSHOT_MAX_LINE_BYTES, &reader->lines, use_object, reader);
}
