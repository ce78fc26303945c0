#include "libtrace/hist/hist_json.h"

#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"

static void write_log2_rows(struct json *json, const struct snapshot *snapshot)
{
	struct log2_rows rows = hist__log2_rows(&snapshot->hist, snapshot->unit);

	json__string(json, "val_type", hist_unit_names[snapshot->unit]);
	json__begin_array(json, "data");
	for (unsigned int row = 0; row < rows.count; row++) {
		json__begin_object(json, NULL);
		json__u64(json, "interval-start", log2_row__low(row));
		json__u64(json, "interval-end", log2_row__high(row));
		json__u64(json, "count", rows.counts[row]);
		json__end_object(json);
	}
	json__end_array(json);
}

/* A key for each, and a list of those keys. */
static void write_labels(struct json *json, const char *list, const struct labels *group)
{
	labels__write_json(group, json);
	json__begin_array(json, list);
	for (unsigned int i = 0; i < group->count; i++)
		json__string(json, NULL, group->items[i].name);
	json__end_array(json);
}

static void write_statistics(struct json *json, const struct hist *hist)
{
	json__u64(json, "count", hist->count);
	json__u64(json, "sum_ns", hist->sum_ns);
	json__u64(json, "max_ns", hist->max_ns);
	json__u64(json, "p50_ns", hist__percentile_ns(hist, 500));
	json__u64(json, "p90_ns", hist__percentile_ns(hist, 900));
	json__u64(json, "p99_ns", hist__percentile_ns(hist, 990));
	json__u64(json, "p999_ns", hist__percentile_ns(hist, 999));
}

static void write_buckets(struct json *json, const struct hist *hist)
{
	json__begin_array(json, "buckets");
	VEC_FOR_EACH(&hist->bins, bin) {
		json__begin_array(json, NULL);
		json__u64(json, NULL, hist__bucket_low_ns(bin->bucket));
		json__u64(json, NULL, hist__bucket_high_ns(bin->bucket));
		json__u64(json, NULL, bin->count);
		json__end_array(json);
	}
	json__end_array(json);
}

void hist_json__write(const struct snapshot *snapshot, FILE *out)
{
	struct json json = JSON_TO(out);
	char time[TIMESTAMP_SIZE];

	json__begin_line(&json, snapshot->tool, snapshot->host);
	if (snapshot->variant)
		json__string(&json, "variant", snapshot->variant);
	json__span(&json, snapshot->start_ns, snapshot->end_ns);
	if (snapshot->observed_ns)
		json__u64(&json, "observed_ns", snapshot->observed_ns);
	json__string(&json, "ts", timestamp__local(snapshot->end_ns, time));
	write_log2_rows(&json, snapshot);
	write_labels(&json, "group_by", &snapshot->group);
	if (snapshot->fixed.count)
		write_labels(&json, "fixed_labels", &snapshot->fixed);
	if (snapshot->watched.count) {
		json__begin_object(&json, "watched");
		labels__write_json(&snapshot->watched, &json);
		json__end_object(&json);
	}
	if (snapshot->comm)
		json__string(&json, "comm", snapshot->comm);
	write_statistics(&json, &snapshot->hist);
	request_figures__write_json(&snapshot->requests, &json);
	blame__write_json(&snapshot->blame, snapshot->hist.sum_ns, &json);
	json__u64(&json, "lost", snapshot->lost);
	write_buckets(&json, &snapshot->hist);
	json__end_line(&json);
}
