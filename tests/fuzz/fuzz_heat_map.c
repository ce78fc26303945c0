/* Snapshots, drawn as heat maps: every event is in one column of one panel. */
#include <assert.h>
#include <string.h>

#include "libtrace/hist/snapshots.h"
#include "libtrace/hist/heat_picture.h"

static int add(struct snapshot *snapshot, void *map)
{
	heat_map__add(map, snapshot);
	return 0;
}

static int draw(struct heat_map *map, size_t choice, FILE *out)
{
	if (choice % 3 == 0)
		return heat_svg__write(map, out);
	if (choice % 3 == 1)
		return heat_html__write(map, out);
	return heat_text__write(map, (struct heat_terminal){ .columns = choice % 500 }, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED(heat_map) *map = heat_map__new(NULL);
	struct pool strings = {};
	struct snapshot_reader reader = { .pool = &strings, .handle = add, .context = map };
	OWNED_FILE FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;
	OWNED_MEM char *text = NULL;
	size_t text_size;
	FILE *out = open_memstream(&text, &text_size);
	int err = in ? snapshot_reader__read(&reader, in) : -ENODATA;

	pool__done(&strings);
	if (!err && reader.lines.used)
		err = draw(map, size, out);
	fclose(out);
	assert(!strchr(text, '\x1b'));

	VEC_FOR_EACH(&map->panels, panel) {
		uint64_t count = 0;

		VEC_FOR_EACH(&panel->columns, column)
			count += column->hist.count;
		assert(err || count == panel->total.count);
	}
	return 0;
}
