#include "libtrace/hist/snapshot_json.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/own_keys.h"
#include "libtrace/io/timestamp.h"

#define LARGEST_EXACT_DOUBLE 9007199254740992.0
#define MAX_WORD_BYTES 64
#define WORD_START "abcdefghijklmnopqrstuvwxyz"
#define NAME_START WORD_START "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

struct parser {
	const json_t *object;
	struct pool *pool;
	const char *key; /* the last one asked for, and so the one at fault */
};

static const json_t *field(struct parser *parser, const char *key)
{
	parser->key = key;
	return json_object_get(parser->object, key);
}

/* Some JSON tools rewrite 1000000 as 1e6, or 5 as 5.0. */
static bool as_count(const json_t *value, uint64_t *ret_count)
{
	double real = json_real_value(value);

	if (json_is_integer(value) && json_integer_value(value) >= 0) {
		*ret_count = (uint64_t)json_integer_value(value);
		return true;
	}
	if (!json_is_real(value) || real < 0 || real > LARGEST_EXACT_DOUBLE)
		return false;
	*ret_count = (uint64_t)real;
	return (double)*ret_count == real;
}

static bool get_count(struct parser *parser, const char *key, uint64_t *ret_count)
{
	return as_count(field(parser, key), ret_count);
}

static bool get_text(struct parser *parser, const char *key, const char **ret_text)
{
	const char *text = json_string_value(field(parser, key));

	*ret_text = text ? pool__string(parser->pool, text) : NULL;
	return text;
}

/* Words become parts of metric names. */
static bool is_word(const char *text)
{
	return strspn(text, WORD_START) && !text[strspn(text, WORD_START "0123456789_")] &&
	       strlen(text) <= MAX_WORD_BYTES;
}

/* As Prometheus has them. */
static bool is_label_name(const char *text)
{
	return strspn(text, NAME_START) && !text[strspn(text, NAME_START "0123456789")] &&
	       !text__starts_with(text, "__") && strlen(text) <= MAX_WORD_BYTES;
}

static bool get_word(struct parser *parser, const char *key, const char **ret_word)
{
	return get_text(parser, key, ret_word) && is_word(*ret_word);
}

static bool get_time(struct parser *parser, const char *key, uint64_t *ret_ns)
{
	const char *text = json_string_value(field(parser, key));

	return text && timestamp__parse(text, ret_ns) == 0;
}

static bool get_unit(struct parser *parser, enum hist_unit *ret_unit)
{
	const char *name = json_string_value(field(parser, "val_type"));

	for (*ret_unit = 0; name && hist_unit_names[*ret_unit]; (*ret_unit)++) {
		if (strcmp(name, hist_unit_names[*ret_unit]) == 0)
			return true;
	}
	return false;
}

static bool get_label(struct parser *parser, const char *name, struct labels *group)
{
	const json_t *value = json_object_get(parser->object, name);
	uint64_t number;

	if (as_count(value, &number))
		labels__add_number(group, parser->pool, name, number);
	else if (json_is_string(value))
		labels__add(group, parser->pool, name, json_string_value(value));
	else
		return false;
	return true;
}

static bool get_labels(struct parser *parser, const char *list, struct labels *group)
{
	const json_t *names = field(parser, list);

	if (!json_is_array(names) || json_array_size(names) > LABELS_MAX)
		return false;
	while (group->count < json_array_size(names)) {
		const char *name = json_string_value(json_array_get(names, group->count));

		if (!name || !is_label_name(name) || own_keys__in_snapshots(name) ||
		    labels__find(group, name) || !get_label(parser, name, group))
			return false;
	}
	return true;
}

static bool get_fixed(struct parser *parser, struct snapshot *snapshot)
{
	if (field(parser, "fixed_labels") && !get_labels(parser, "fixed_labels", &snapshot->fixed))
		return false;
	for (size_t i = 0; i < snapshot->fixed.count; i++) {
		if (labels__find(&snapshot->group, snapshot->fixed.items[i].name))
			return false;
	}
	return true;
}

/* In a fixed order, whatever has become of the keys'. */
static bool get_watched(struct parser *parser, struct labels *watched)
{
	static const char *const names[] = { "function", "pattern", "until", "where" };
	const json_t *object = field(parser, "watched");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = json_string_value(json_object_get(object, names[i]));

		if (value)
			labels__add(watched, parser->pool, names[i], value);
	}
	return !object || json_is_object(object);
}

static bool get_buckets(struct parser *parser, struct hist *hist)
{
	const json_t *buckets = field(parser, "buckets");

	for (size_t i = 0; i < json_array_size(buckets); i++) {
		const json_t *triple = json_array_get(buckets, i);
		uint64_t low_ns, high_ns, count;

		if (!as_count(json_array_get(triple, 0), &low_ns) ||
		    !as_count(json_array_get(triple, 1), &high_ns) ||
		    !as_count(json_array_get(triple, 2), &count))
			return false;

		uint32_t bucket = hist_bucket(low_ns);

		if (low_ns != hist__bucket_low_ns(bucket) ||
		    high_ns != hist__bucket_high_ns(bucket) || count > INT64_MAX - hist->count)
			return false;
		hist__add_to_bucket(hist, bucket, count);
	}
	return json_is_array(buckets);
}

/* The totals must be ones that the buckets allow. */
static bool get_totals(struct parser *parser, struct hist *hist)
{
	unsigned __int128 least_sum_ns = 0, most_sum_ns = 0;
	uint32_t top_bucket = 0;
	uint64_t count;

	VEC_FOR_EACH(&hist->bins, bin) {
		least_sum_ns += (unsigned __int128)bin->count * hist__bucket_low_ns(bin->bucket);
		most_sum_ns += (unsigned __int128)bin->count * hist__bucket_high_ns(bin->bucket);
		top_bucket = bin->bucket;
	}
	return get_count(parser, "count", &count) && count == hist->count &&
	       get_count(parser, "sum_ns", &hist->sum_ns) && hist->sum_ns >= least_sum_ns &&
	       hist->sum_ns <= most_sum_ns && get_count(parser, "max_ns", &hist->max_ns) &&
	       hist_bucket(hist->max_ns) == top_bucket;
}

/* Errors and unjudged replies must be among the `count` requests. */
static bool get_requests(struct parser *parser, uint64_t count, struct request_figures *figures)
{
	figures->exist = field(parser, "pending");
	figures->hides_errors = json_is_null(field(parser, "errors"));
	return !figures->exist ||
	       (get_count(parser, figures->hides_errors ? "errors_seen" : "errors",
			  &figures->errors) &&
		figures->errors <= count && get_count(parser, "aborted", &figures->aborted) &&
		figures->aborted <= figures->errors &&
		get_count(parser, "unjudged", &figures->unjudged) &&
		figures->unjudged <= count - figures->errors &&
		get_count(parser, "queued_sum_ns", &figures->queued_sum_ns) &&
		get_count(parser, "queued_max_ns", &figures->queued_max_ns) &&
		get_count(parser, "pending", &figures->pending) &&
		get_count(parser, "oldest_pending_ns", &figures->oldest_pending_ns) &&
		(!field(parser, "maybe_pending") ||
		 (get_count(parser, "maybe_pending", &figures->maybe_pending) &&
		  get_count(parser, "oldest_maybe_pending_ns",
			    &figures->oldest_maybe_pending_ns))) &&
		get_count(parser, "untimed", &figures->untimed));
}

static bool get_culprit(struct parser *entry, struct culprit *culprit)
{
	if (field(entry, "cause"))
		return get_word(entry, "cause", &culprit->cause);
	return get_text(entry, "comm", &culprit->comm) && get_count(entry, "pid", &culprit->tgid) &&
	       get_text(entry, "service", &culprit->service);
}

/* The list must add up to the histogram's sum. */
static bool get_blame(struct parser *parser, uint64_t left_ns, struct blame *blame)
{
	const json_t *list = field(parser, "blame");

	blame->exists = list;
	for (size_t i = 0; i < json_array_size(list); i++) {
		struct parser entry = { .object = json_array_get(list, i), .pool = parser->pool };
		struct culprit culprit = {};
		uint64_t ns;

		if (!get_culprit(&entry, &culprit) || !get_count(&entry, "ns", &ns) || ns > left_ns)
			return false;
		left_ns -= ns;
		if (ns && (!culprit.cause || strcmp(culprit.cause, BLAME_OTHER) != 0))
			blame__add(blame, &culprit, ns);
	}
	return !list || (json_is_array(list) && !left_ns);
}

static bool get_origin(struct parser *parser, struct snapshot *snapshot)
{
	return get_word(parser, "tool", &snapshot->tool) &&
	       (!field(parser, "variant") || get_word(parser, "variant", &snapshot->variant)) &&
	       (!field(parser, "comm") || get_text(parser, "comm", &snapshot->comm)) &&
	       get_text(parser, "host", &snapshot->host) &&
	       get_labels(parser, "group_by", &snapshot->group) && get_fixed(parser, snapshot) &&
	       get_watched(parser, &snapshot->watched);
}

static bool get_span(struct parser *parser, struct snapshot *snapshot)
{
	return get_time(parser, "start", &snapshot->start_ns) &&
	       get_time(parser, "end", &snapshot->end_ns) &&
	       snapshot->end_ns >= snapshot->start_ns &&
	       (!field(parser, "observed_ns") ||
		get_count(parser, "observed_ns", &snapshot->observed_ns));
}

int snapshot_json__parse(const json_t *object, struct pool *pool, struct snapshot *snapshot,
			 const char **ret_key)
{
	struct parser parser = { .object = object, .pool = pool };
	uint64_t schema = 0;

	if (get_count(&parser, "schema", &schema) && schema > JSON_SCHEMA)
		return -EPROTONOSUPPORT;
	if (schema && get_origin(&parser, snapshot) && get_span(&parser, snapshot) &&
	    get_unit(&parser, &snapshot->unit) && get_count(&parser, "lost", &snapshot->lost) &&
	    get_buckets(&parser, &snapshot->hist) && get_totals(&parser, &snapshot->hist) &&
	    get_requests(&parser, snapshot->hist.count, &snapshot->requests) &&
	    get_blame(&parser, snapshot->hist.sum_ns, &snapshot->blame))
		return 0;
	*ret_key = parser.key;
	return -EBADMSG;
}
