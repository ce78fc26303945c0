/* Whatever is read as a history can be drawn, and no name gets out of its text. */
// seeds: tests/samples/usecheck-limits-1.jsonl tests/samples/runs-1/tstates.jsonl
#include <assert.h>
#include <string.h>

#include "libtrace/use/history_picture.h"
#include "libtrace/use/history_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct word_list any_host;
	OWNED_HISTORY struct history history;
	OWNED_FILE FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;
	OWNED_MEM char *text = NULL;
	struct line_tally lines = {};
	size_t text_size;

	history__init(&history);

	struct history_reader *reader = history_reader__new(&history, &any_host);

	if (in)
		history_reader__read(reader, in, &lines);
	history_reader__finish(reader);
	history__finish(&history, (struct time_axis){}, size % 3);
	assert(history.runs <= lines.used && !history.runs == !lines.used);
	if (!history.runs)
		return 0;

	FILE *out = open_memstream(&text, &text_size);
	struct history_report report = { &history, "", size % 2 * size * size * size };

	assert(history_picture__svg(&report, out) == 0 && fflush(out) == 0);
	assert(!strstr(text, "<script"));
	history_picture__text(&report, size % 500, false, out);
	fclose(out);
	assert(!strchr(text, '\x1b'));
	return 0;
}
