#include "libtrace/probe/count_report.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/kern/object.h"
#include "libtrace/sys/host.h"

struct function_count {
	const char *name;
	uint64_t count;
};

static int compare_counts(const void *left, const void *right)
{
	const struct function_count *a = left, *b = right;

	return COMPARE(a->count, b->count) ?: strcmp(a->name, b->name);
}

static void print_text(const struct session *session, const struct function_count *rows,
		       size_t count, FILE *out)
{

	timestamp__begin_report(session__window(session).end_ns,
				session__options(session)->schedule.timestamp, out);
	fprintf(out, "%-36s %8s\n", "FUNC", "COUNT");
	for (size_t i = 0; i < count; i++) {
		OWNED_MEM char *name = mem__strdup(rows[i].name);

		text__make_printable(name);
		fprintf(out, "%-36s %8" PRIu64 "\n", name, rows[i].count);
	}
}

static void print_json(const struct session *session, const struct function_count *rows,
		       size_t count, FILE *out)
{
	struct json json = JSON_TO(out);

	json__begin_line(&json, "funccount", host__name());
	json__span(&json, session__window(session).start_ns, session__window(session).end_ns);
	json__begin_array(&json, "counts");
	for (size_t i = 0; i < count; i++) {
		json__begin_object(&json, NULL);
		json__string(&json, "probe", rows[i].name);
		json__u64(&json, "count", rows[i].count);
		json__end_object(&json);
	}
	json__end_array(&json);
	json__end_line(&json);
}

/* The kernel's counters only grow, so nothing is lost between two reports. Returns the total. */
static uint64_t report(const struct probes *probes, uint64_t *reported)
{
	size_t function_count = probes->plan.functions.count, count = 0;
	OWNED_MEM struct function_count *rows = mem__alloc(function_count, sizeof(*rows));
	struct output *output = session__output(probes->session);
	uint64_t total = 0;

	for (size_t i = 0; i < function_count; i++) {
		uint64_t hits = object__sum_counter(probes->object, "probe_counts", i);

		if (hits > reported[i])
			rows[count++] = (struct function_count){ probes->plan.functions.items[i],
								 hits - reported[i] };
		total += reported[i] = hits;
	}
	qsort(rows, count, sizeof(*rows), compare_counts);
	if (output__format(output) == FORMAT_JSON)
		print_json(probes->session, rows, count, output__stream(output));
	else
		print_text(probes->session, rows, count, output__stream(output));
	return total;
}

int count_report__run(struct probes *probes)
{
	OWNED_MEM uint64_t *reported = mem__alloc(probes->plan.function_room, sizeof(*reported));
	uint64_t total = 0;

	object__resize_map(probes->object, "probe_counts", probes->plan.function_room);

	int err = session__start(probes->session, probes->banner);

	while (!err && (err = session__wait(probes->session)) > 0) {
		total = report(probes, reported);
		err = 0;
	}
	if (!err && !total)
		log_note("no events were seen");
	return probes__finish(probes, session__finish(probes->session, err));
}
