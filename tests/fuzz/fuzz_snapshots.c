/* Whatever is read as a snapshot can be merged, printed in every format, and read again. */
// seeds: tests/samples/snapshots-1.jsonl
#include <assert.h>

#include "libtrace/base/owned.h"
#include "libtrace/hist/hist_json.h"
#include "libtrace/hist/hist_text.h"
#include "libtrace/hist/hist_prom.h"
#include "libtrace/hist/snapshots.h"
#include "libtrace/hist/snapshot_merger.h"

static int add(struct snapshot *snapshot, void *merger)
{
	return merger ? snapshot_merger__add(merger, snapshot) : 0;
}

static size_t read_text(const void *text, size_t size, struct pool *pool, void *merger)
{
	struct snapshot_reader reader = { .pool = pool, .handle = add, .context = merger };
	OWNED_FILE FILE *in = fmemopen((void *)text, size, "r");

	return in && snapshot_reader__read(&reader, in) == 0 ? reader.lines.used : 0;
}

static void print_and_read_again(const struct snapshot_list *list, struct pool *pool)
{
	OWNED_PROM struct prom prom = {};
	OWNED_MEM char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	VEC_FOR_EACH(&list->all, snapshot) {
		hist_json__write(snapshot, out);
		hist_text__write_origin(snapshot, out);
		hist_text__write(snapshot, out);
		hist_prom__add(&prom, snapshot, 1, true);
	}
	prom__write(&prom, out);
	fclose(out);

	size_t read_again = read_text(text, size, pool, NULL);

	assert(read_again == list->all.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct merge_rule rule = { .label_count = 2, .labels = { "disk", "pid" } };
	OWNED_SNAPSHOTS struct snapshot_list list = {};
	struct snapshot_merger merger;
	struct pool pool = {};

	snapshot_merger__init(&merger, &rule, &pool);

	size_t used = read_text(data, size, &pool, &merger);

	snapshot_merger__finish(&merger, &list);
	if (used)
		print_and_read_again(&list, &pool);
	pool__done(&pool);
	return 0;
}
