#include "libtrace/io/prom.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

#define INFINITE_BUCKET (PROM_BUCKETS - 1)
#define HASH_BYTES 17

const char *const prom_type_names[] = {
	[PROM_COUNTER] = "counter",
	[PROM_GAUGE] = "gauge",
	[PROM_HISTOGRAM] = "histogram",
	NULL,
};

static void drop_series(struct prom_metric *metric)
{
	VEC_FOR_EACH(&metric->series, series)
		free(series->labels);
	VEC_DONE(&metric->series);
}

void prom__done(struct prom *prom)
{
	VEC_FOR_EACH(&prom->metrics, metric) {
		drop_series(metric);
		free(metric->name);
		free(metric->help);
	}
	VEC_DONE(&prom->metrics);
}

struct prom_metric *prom__metric(struct prom *prom, enum prom_type type, const char *name,
				 const char *help)
{
	VEC_FOR_EACH(&prom->metrics, metric) {
		if (strcmp(metric->name, name) == 0)
			return metric;
	}

	struct prom_metric added = { mem__strdup(name), mem__strdup(help), .type = type,
				     .max_series = prom->max_series ?: PROM_MAX_SERIES };

	VEC_PUSH(&prom->metrics, added);
	return &prom->metrics.items[prom->metrics.count - 1];
}

static struct prom_series *find_series(struct prom_metric *metric, const char *labels)
{
	VEC_FOR_EACH(&metric->series, series) {
		if (strcmp(series->labels, labels) == 0)
			return series;
	}
	return NULL;
}

static bool is_overflow(const char *labels)
{
	return text__starts_with(labels, PROM_OVERFLOW_LABELS);
}

size_t prom_metric__count(const struct prom_metric *metric)
{
	size_t count = 0;

	VEC_FOR_EACH(&metric->series, series)
		count += !is_overflow(series->labels);
	return count;
}

/* Each kind of run overflows into a series of its own, until there are too many of those too. */
static char *overflow_labels(struct prom_metric *metric, const struct prom_series *series)
{
	const char *run = series->labels + strlen(series->labels) - series->run_bytes;
	char *labels = is_overflow(series->labels)
			       ? mem__strdup(series->labels)
			       : mem__printf(PROM_OVERFLOW_LABELS "%s%s",
					     *run && *run != ',' ? "," : "", run);

	if (metric->series.count >= 2 * metric->max_series && !find_series(metric, labels))
		labels[strlen(PROM_OVERFLOW_LABELS)] = '\0';
	return labels;
}

void prom_metric__add_series(struct prom_metric *metric, const struct prom_series *series)
{
	const char *labels = series->labels;
	struct prom_series *total = find_series(metric, labels);
	OWNED_MEM char *overflow = NULL;

	if (!total && metric->series.count >= metric->max_series &&
	    (is_overflow(labels) || prom_metric__count(metric) >= metric->max_series)) {
		labels = overflow = overflow_labels(metric, series);
		total = find_series(metric, labels);
		metric->began_to_overflow |= !total && strcmp(series->labels, labels) != 0;
	}
	if (!total) {
		VEC_PUSH(&metric->series, (struct prom_series){ .labels = mem__strdup(labels),
								.run_bytes = MIN(series->run_bytes,
										 strlen(labels)) });
		total = &metric->series.items[metric->series.count - 1];
	}
	total->value += series->value;
	for (size_t i = 0; i < PROM_BUCKETS; i++)
		total->buckets[i] += series->buckets[i];
}

/* FNV-1a, which is the same in every run, keeps apart long values that begin alike. */
static void shorten(const char *whole, char value[static PROM_MAX_LABEL_BYTES + 1])
{
	uint64_t hash = 0xcbf29ce484222325;

	if (snprintf(value, PROM_MAX_LABEL_BYTES + 1, "%s", whole) <= PROM_MAX_LABEL_BYTES)
		return;
	for (; *whole; whole++)
		hash = (hash ^ (unsigned char)*whole) * 0x100000001b3;
	snprintf(value + PROM_MAX_LABEL_BYTES - HASH_BYTES, HASH_BYTES + 1, "~%016" PRIx64, hash);
}

char *prom__format_labels(const struct labels *labels)
{
	char *text = mem__strdup("");

	for (size_t i = 0; labels && i < labels->count; i++) {
		char value[PROM_MAX_LABEL_BYTES + 1], escaped[2 * sizeof(value)], *end = escaped;
		OWNED_MEM char *before = text;

		shorten(labels->items[i].value, value);
		text__make_printable(value);
		for (const char *byte = value; *byte; byte++) {
			if (*byte == '"' || *byte == '\\')
				*end++ = '\\';
			*end++ = *byte;
		}
		*end = '\0';
		text = mem__printf("%s%s%s=\"%s\"", before, i ? "," : "", labels->items[i].name,
				   escaped);
	}
	return text;
}

void prom_series__label_run(struct prom_series *series, const struct labels *labels)
{
	OWNED_MEM char *before = series->labels;
	OWNED_MEM char *more = prom__format_labels(labels);

	series->labels = mem__printf("%s%s%s", before, *before && *more ? "," : "", more);
	series->run_bytes += strlen(series->labels) - strlen(before);
}

void prom_metric__add_fixed(struct prom_metric *metric, const struct labels *labels,
			    const struct labels *fixed, prom_value value)
{
	struct prom_series series = { .labels = prom__format_labels(labels), .value = value };

	prom_series__label_run(&series, fixed);
	prom_metric__add_series(metric, &series);
	free(series.labels);
}

void prom_metric__add(struct prom_metric *metric, const struct labels *labels, prom_value value)
{
	prom_metric__add_fixed(metric, labels, NULL, value);
}

void prom__add_coverage(struct prom *prom, const char *tool, const struct labels *labels,
			uint64_t observed_ns, uint64_t lost)
{
	OWNED_MEM char *observed_name = mem__printf("tracewell_%s" PROM_OBSERVED_ENDING, tool);
	OWNED_MEM char *lost_name = mem__printf("tracewell_%s" PROM_LOST_ENDING, tool);

	prom_metric__add_fixed(
		prom__metric(prom, PROM_COUNTER, observed_name, "Time spent tracing."), NULL,
		labels, PROM_SECONDS(observed_ns));
	prom_metric__add_fixed(
		prom__metric(prom, PROM_COUNTER, lost_name,
			     "Events that happened while tracing and were not recorded."),
		NULL, labels, PROM_COUNT(lost));
}

int prom__merge(struct prom *into, const struct prom *from)
{
	VEC_FOR_EACH(&from->metrics, metric) {
		struct prom_metric *total =
			prom__metric(into, metric->type, metric->name, metric->help);

		if (total->type != metric->type)
			return -EINVAL;
		if (total->type == PROM_GAUGE)
			drop_series(total);
		VEC_FOR_EACH(&metric->series, series)
			prom_metric__add_series(total, series);
	}
	return 0;
}

static void write_decimal(prom_value value, FILE *out)
{
	uint32_t fraction = (uint32_t)(value % PROM_COUNT(1));
	int digits = 9;

	fprintf(out, "%" PRIu64, (uint64_t)MIN(value / PROM_COUNT(1), UINT64_MAX));
	if (!fraction)
		return;
	for (; fraction % 10 == 0; fraction /= 10)
		digits--;
	fprintf(out, ".%0*" PRIu32, digits, fraction);
}

static void write_sample(const char *name, const char *suffix, const char *labels, prom_value value,
			 FILE *out)
{
	fprintf(out, *labels ? "%s%s{%s} " : "%s%s%s ", name, suffix, labels);
	write_decimal(value, out);
	putc('\n', out);
}

static void write_histogram(const char *name, const struct prom_series *series, FILE *out)
{
	for (size_t i = 0; i < PROM_BUCKETS; i++) {
		fprintf(out, "%s_bucket{%s%sle=\"", name, series->labels,
			*series->labels ? "," : "");
		if (i == INFINITE_BUCKET)
			fputs("+Inf", out);
		else
			write_decimal(PROM_SECONDS(NSEC_PER_USEC << i), out);
		fputs("\"} ", out);
		write_decimal(series->buckets[i], out);
		putc('\n', out);
	}
	write_sample(name, "_sum", series->labels, series->value, out);
	write_sample(name, "_count", series->labels, series->buckets[INFINITE_BUCKET], out);
}

void prom__write(const struct prom *prom, FILE *out)
{
	fprintf(out, PROM_FIRST_LINE_STEM "%d\n", PROM_FORMAT);
	VEC_FOR_EACH(&prom->metrics, metric) {
		fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
			metric->name, prom_type_names[metric->type]);
		VEC_FOR_EACH(&metric->series, series) {
			if (metric->type == PROM_HISTOGRAM)
				write_histogram(metric->name, series, out);
			else
				write_sample(metric->name, "", series->labels, series->value, out);
		}
	}
	fputs(PROM_LAST_LINE "\n", out);
}
