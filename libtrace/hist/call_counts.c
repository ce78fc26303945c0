#include "libtrace/hist/call_counts.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/sys/host.h"
#include "libtrace/sys/syscall_names.h"

#define TEXT_ROWS 10
#define SERVICE_COLUMN "%-24s "

static void name_call(uint32_t call, char name[static HIST_NAME_SIZE])
{
	uint32_t number = call & ~CALL_IS_32_BIT;

	if (syscall__name(call))
		snprintf(name, HIST_NAME_SIZE, "%s", syscall__name(call));
	else if (number == CALL_OUT_OF_RANGE)
		snprintf(name, HIST_NAME_SIZE, "[unknown]");
	else
		snprintf(name, HIST_NAME_SIZE, "[%s:%u]", call == number ? "unknown" : "32-bit",
			 number);
}

/* Without -L each call weighs the same. */
static int compare_rows(const void *left, const void *right)
{
	const struct call_row *a = left, *b = right;

	return COMPARE(b->sum_ns, a->sum_ns) ?: strcmp(a->name, b->name) ?: COMPARE(a->tgid, b->tgid);
}

static int compare_errors(const void *left, const void *right)
{
	const struct call_error *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(a->number, b->number);
}

void call_counts__gather(struct call_counts *counts, const struct hist_interval *interval,
			 struct session *session)
{
	counts->rows = TABLE_OF(struct hist_id, struct call_row);
	TABLE_FOR_EACH(&interval->groups, i) {
		const struct hist_id *id = table__key(&interval->groups, i);
		const struct hist_group *seen = table__value(&interval->groups, i);
		const char *service = session__service_label(session, id->service);
		union call_group group = { .id = id->group }, whole = group;

		whole.error = 0;

		struct call_row *row = table__insert(
			&counts->rows, &(struct hist_id){ whole.id, id->service }, NULL);

		if (!counts->style->config->by_process)
			name_call(group.call, row->name);
		else if (group.tgid) /* 0 is all that lie outside our PID namespace */
			memcpy(row->name, seen->name, sizeof(row->name) - 1);
		row->tgid = group.tgid;
		row->service = service ? pool__string(&counts->services, service) : NULL;
		row->count += seen->hist.count;
		row->sum_ns += seen->hist.sum_ns;
		row->max_ns = MAX(row->max_ns, seen->hist.max_ns);
		if (group.error) {
			row->failed += seen->hist.count;
			VEC_PUSH(&row->errors,
				 (struct call_error){ group.error, seen->hist.count });
			VEC_SORT(&row->errors, compare_errors);
		}
	}
	table__sort(&counts->rows, compare_rows);
}

void call_counts__done(struct call_counts *counts)
{
	TABLE_FOR_EACH(&counts->rows, i) {
		struct call_row *row = table__value(&counts->rows, i);

		VEC_DONE(&row->errors);
	}
	table__done(&counts->rows);
	pool__done(&counts->services);
}

static void print_row(const struct call_style *style, const struct call_row *row, FILE *out)
{
	double unit_ns = style->in_milliseconds ? NSEC_PER_MSEC : NSEC_PER_USEC;
	int decimals = style->in_milliseconds ? 6 : 3;
	char name[HIST_NAME_SIZE];

	text__make_printable(memcpy(name, row->name, sizeof(name)));
	if (row->service)
		fprintf(out, SERVICE_COLUMN, row->service);
	if (style->config->by_process)
		fprintf(out, "%-7u %-15s", row->tgid, *name ? name : "?");
	else
		fprintf(out, "%-22s", name);
	fprintf(out, " %8" PRIu64, row->count);
	if (style->config->is_timed)
		fprintf(out, " %16.*f %16.*f", decimals, (double)row->sum_ns / unit_ns, decimals,
			(double)row->max_ns / unit_ns);
	VEC_FOR_EACH(&row->errors, error)
		fprintf(out, "%c%s=%" PRIu64, error == row->errors.items ? ' ' : ',',
			errno__name(error->number, (char[ERRNO_NAME_SIZE]){}), error->count);
	putc('\n', out);
}

static int write_text(struct output *output, const void *report)
{
	const struct call_counts *counts = report;
	const struct call_style *style = counts->style;
	const char *unit = style->in_milliseconds ? "ms" : "us";
	FILE *out = output__stream(output);
	char time[TIMESTAMP_SIZE];

	fprintf(out, "[%s]\n", timestamp__time_of_day(counts->window.end_ns, time));
	if (counts->labels->per_service)
		fprintf(out, SERVICE_COLUMN, "SERVICE");
	fprintf(out, "%-22s %8s", style->config->by_process ? "PID     COMM           " : "SYSCALL",
		"COUNT");
	if (style->config->is_timed)
		fprintf(out, " %11s (%s) %11s (%s)", "TIME", unit, "MAX", unit);
	fputs(" ERRORS\n", out);
	for (size_t i = 0; i < MIN(counts->rows.count, (size_t)(style->top ?: TEXT_ROWS)); i++)
		print_row(style, table__value(&counts->rows, i), out);
	putc('\n', out);
	return 0;
}

static void write_row(const struct syscount_config *config, const struct call_row *row,
		      struct json *json)
{
	json__begin_object(json, NULL);
	if (config->by_process)
		json__u64(json, "pid", row->tgid);
	json__string(json, config->by_process ? "comm" : "syscall", row->name);
	if (row->service)
		json__string(json, "service", row->service);
	json__u64(json, "count", row->count);
	json__u64(json, "errors", row->failed);
	json__begin_object(json, "errnos");
	VEC_FOR_EACH(&row->errors, error)
		json__u64(json, errno__name(error->number, (char[ERRNO_NAME_SIZE]){}),
			  error->count);
	json__end_object(json);
	if (config->is_timed) {
		json__u64(json, "ns", row->sum_ns);
		json__u64(json, "max_ns", row->max_ns);
	}
	json__end_object(json);
}

static int write_json(struct output *output, const void *report)
{
	const struct call_counts *counts = report;
	struct json json = JSON_TO(output__stream(output));

	json__begin_line(&json, "syscount", host__name());
	json__span(&json, counts->window.start_ns, counts->window.end_ns);
	labels__write_json(&counts->labels->fixed, &json);
	json__begin_array(&json, "counts");
	for (size_t i = 0; i < MIN(counts->rows.count, (size_t)counts->style->top ?: SIZE_MAX); i++)
		write_row(counts->style->config, table__value(&counts->rows, i), &json);
	json__end_array(&json);
	json__u64(&json, "lost", counts->lost);
	if (counts->skipped)
		json__u64(&json, "skipped", counts->skipped);
	json__end_line(&json);
	return 0;
}

const struct writer call_count_writers[] = {
	{ .format = FORMAT_TEXT, .write = write_text },
	{ .format = FORMAT_JSON, .write = write_json },
	{},
};
