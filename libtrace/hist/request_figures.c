#include "libtrace/hist/request_figures.h"

#include <errno.h>
#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/io/quantity.h"

static bool add(uint64_t *total, uint64_t amount)
{
	*total += amount;
	return *total <= INT64_MAX;
}

int request_figures__merge(struct request_figures *into, const struct request_figures *from,
			   uint64_t end_ns)
{
	if (into->last_end_ns != end_ns)
		into->last_pending = into->last_maybe_pending = into->last_untimed = 0;
	into->last_end_ns = end_ns;
	if (!add(&into->errors, from->errors) || !add(&into->aborted, from->aborted) ||
	    !add(&into->unjudged, from->unjudged) ||
	    !add(&into->queued_sum_ns, from->queued_sum_ns) ||
	    !add(&into->last_maybe_pending, from->maybe_pending) ||
	    !add(&into->last_pending, from->pending) || !add(&into->last_untimed, from->untimed))
		return -EOVERFLOW;
	into->exist |= from->exist;
	into->hides_errors |= from->hides_errors;
	into->queued_max_ns = MAX(into->queued_max_ns, from->queued_max_ns);
	into->pending = MAX(into->pending, into->last_pending);
	into->untimed = MAX(into->untimed, into->last_untimed);
	into->oldest_pending_ns = MAX(into->oldest_pending_ns, from->oldest_pending_ns);
	into->maybe_pending = MAX(into->maybe_pending, into->last_maybe_pending);
	into->oldest_maybe_pending_ns =
		MAX(into->oldest_maybe_pending_ns, from->oldest_maybe_pending_ns);
	return 0;
}

void request_figures__write_text(const struct request_figures *figures, uint64_t sum_ns, FILE *out)
{
	if (!figures->exist)
		return;
	if (!figures->hides_errors)
		fprintf(out, "errors = %" PRIu64, figures->errors);
	else if (figures->errors)
		fprintf(out, "errors = %" PRIu64 " or more", figures->errors);
	else
		fputs("errors = unknown", out);
	if (sum_ns)
		fprintf(out, ", queued = %s",
			quantity__share((double)figures->queued_sum_ns, (double)sum_ns).text);
	fprintf(out, ", pending = %" PRIu64, figures->pending);
	if (figures->pending)
		fprintf(out, ", oldest = %s",
			quantity__duration((double)figures->oldest_pending_ns).text);
	if (figures->maybe_pending)
		fprintf(out, ", maybe pending = %" PRIu64 " for up to %s", figures->maybe_pending,
			quantity__duration((double)figures->oldest_maybe_pending_ns).text);
	if (figures->untimed)
		fprintf(out, ", untimed connections = %" PRIu64, figures->untimed);
	putc('\n', out);
}

void request_figures__write_json(const struct request_figures *figures, struct json *json)
{
	if (!figures->exist)
		return;
	if (figures->hides_errors) {
		json__null(json, "errors");
		json__u64(json, "errors_seen", figures->errors);
	} else {
		json__u64(json, "errors", figures->errors);
	}
	json__u64(json, "aborted", figures->aborted);
	json__u64(json, "unjudged", figures->unjudged);
	json__u64(json, "queued_sum_ns", figures->queued_sum_ns);
	json__u64(json, "queued_max_ns", figures->queued_max_ns);
	json__u64(json, "pending", figures->pending);
	json__u64(json, "oldest_pending_ns", figures->oldest_pending_ns);
	if (figures->maybe_pending) {
		json__u64(json, "maybe_pending", figures->maybe_pending);
		json__u64(json, "oldest_maybe_pending_ns", figures->oldest_maybe_pending_ns);
	}
	json__u64(json, "untimed", figures->untimed);
}

void request_figures__add_metrics(const struct request_figures *figures, uint64_t count,
				  const char *measure, const struct labels *group,
				  const struct labels *fixed, struct prom *prom)
{
	bool has_no_figure = figures->untimed && !count && !figures->pending;
	/* A counter stays in the file, so a 0 from a run that judged nothing would too. */
	const struct {
		const char *ending, *help;
		prom_value value;
		enum prom_type type;
		bool is_left_out;
	} rows[] = {
		{ "errors_total", "Requests that failed. Absent where replies cannot be judged.",
		  PROM_COUNT(figures->errors), PROM_COUNTER,
		  !count || (figures->hides_errors && figures->errors == figures->aborted) },
		{ "unjudged_total", "Requests whose replies do not show whether they failed.",
		  PROM_COUNT(figures->unjudged), PROM_COUNTER, !figures->unjudged },
		{ "aborted_total", "Requests whose connection ended before the reply did.",
		  PROM_COUNT(figures->aborted), PROM_COUNTER, has_no_figure },
		{ "queued_seconds_total", "Time from requests' arrival until they were read.",
		  PROM_SECONDS(figures->queued_sum_ns), PROM_COUNTER, has_no_figure },
		{ "pending", "Requests open at the last interval's end; after a merge, the most.",
		  PROM_COUNT(figures->pending), PROM_GAUGE, has_no_figure },
		{ "pending_oldest_seconds", "The age of the oldest of those.",
		  PROM_SECONDS(figures->oldest_pending_ns), PROM_GAUGE, has_no_figure },
		{ "maybe_pending", "Connections where the client spoke last, before the trace.",
		  PROM_COUNT(figures->maybe_pending), PROM_GAUGE, !figures->maybe_pending },
		{ "untimed_connections", "Connections in which no turns can be told.",
		  PROM_COUNT(figures->untimed), PROM_GAUGE, !figures->untimed },
	};

	for (size_t i = 0; figures->exist && i < ARRAY_SIZE(rows); i++) {
		OWNED_MEM char *name = mem__printf("tracewell_%s_%s", measure, rows[i].ending);
		struct prom_metric *metric = prom__metric(prom, rows[i].type, name, rows[i].help);

		if (group && !rows[i].is_left_out)
			prom_metric__add_fixed(metric, group, fixed, rows[i].value);
	}
}
