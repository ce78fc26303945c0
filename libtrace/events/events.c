#include "libtrace/events/events.h"

#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/host.h"
#include "libtrace/sys/signals.h"
#include "libtrace/sys/timens.h"
#include "libtrace/target/descendants.h"

/* Often enough to be read live, which costs less than once a line. */
#define FLUSH_PERIOD_NS (50 * NSEC_PER_MSEC)
/* After a signal, the events that wait in the ring get this long to be printed. */
#define PARTING_NS NSEC_PER_SEC
/* More than this on one event is spent once, as on reading a file's symbols, or by the reader. */
#define MAX_CHARGE_NS (10 * NSEC_PER_MSEC)

struct events {
	struct session *session;
	struct outputs *outputs;
	struct events_bpf bpf;
	struct events_plan plan;
	struct ring *ring;
	uint64_t printed, abandoned;
	uint64_t parting_ns;
	uint64_t wall_offset_ns; /* from the kernel's monotonic clock */
};

/* An event, a count of those lost, or with neither the headings. */
struct line {
	const struct events_plan *plan;
	const void *row;
	uint64_t lost, skipped;
	uint64_t wall_ns;
	const char *service; /* or its heading; NULL without --per-service */
	const struct labels *fixed;
};

static int write_text(struct output *output, const void *report)
{
	const struct line *line = report;
	const struct column *columns = line->plan->columns;
	bool is_csv = line->plan->is_csv;
	FILE *out = output__stream(output);

	if (line->lost || line->skipped)
		return 0;
	if (line->service) {
		cell__print(
			&(struct cell){ .width = is_csv ? 0 : -SERVICE_WIDTH, .is_csv = is_csv },
			line->service, out);
		putc(is_csv ? ',' : ' ', out);
	}
	if (is_csv)
		columns__print_csv(columns, line->row, line->wall_ns, out);
	else if (line->row)
		columns__print(columns, line->row, line->wall_ns, out);
	else
		columns__print_header(columns, out);
	return 0;
}

static int write_json(struct output *output, const void *report)
{
	const struct line *line = report;
	struct json json = JSON_TO(output__stream(output));

	if (!line->row && !line->lost && !line->skipped)
		return 0;
	json__begin_line(&json, program_invocation_short_name, host__name());
	json__time(&json, "time", line->wall_ns);
	if (line->row)
		columns__write(line->plan->columns, line->row, line->wall_ns, &json);
	else
		json__u64(&json, "lost", line->lost);
	if (line->skipped)
		json__u64(&json, "skipped", line->skipped);
	if (line->service)
		json__string(&json, "service", line->service);
	labels__write_json(line->fixed, &json);
	json__end_line(&json);
	return 0;
}

const struct writer event_writers[] = {
	{ .format = FORMAT_TEXT, .write = write_text },
	{ .format = FORMAT_JSON, .write = write_json },
	{},
};

static int write_line(struct events *events, struct line line)
{
	line.plan = &events->plan;
	line.fixed = &session__options(events->session)->labels.fixed;
	return outputs__write_with(events->outputs, event_writers, &line);
}

int events__print(struct events *events, const void *row)
{
	size_t offset = events->plan.service_offset ?: offsetof(struct event_head, service);
	uint64_t key = *(const __u64 *)((const char *)row + offset);

	events->printed++;
	columns__prepare(events->plan.columns, row);
	return write_line(events,
			  (struct line){ .row = row,
					 .wall_ns = *(const __u64 *)row + events->wall_offset_ns,
					 .service = session__service_label(events->session, key) });
}

int events__drain(struct events *events)
{
	return ring__drain(events->ring);
}

static int on_event(void *context, const void *record, size_t size)
{
	struct events *events = context;
	const struct events_plan *plan = &events->plan;
	uint64_t began_ns = signals__received() && !plan->leaves_loss ? clock__monotonic_ns() : 0;

	if (events->parting_ns >= PARTING_NS) {
		events->abandoned++;
		return 0;
	}

	int err = plan->handler ? plan->handler(plan->context, record, size)
				: events__print(events, record);

	if (began_ns)
		events->parting_ns += MIN(clock__monotonic_ns() - began_ns, MAX_CHARGE_NS);
	return err;
}

/* The tool can lose its CPU between two readings, so the offset moves only if it must. */
static void follow_wall_clock(struct events *events)
{
	uint64_t before_ns = timens__kernel_now_ns(), wall_ns = clock__wall_ns();
	uint64_t after_ns = timens__kernel_now_ns();

	events->wall_offset_ns =
		MIN(MAX(events->wall_offset_ns, wall_ns - after_ns), wall_ns - before_ns);
}

static int on_tick(void *self)
{
	struct events *events = self;

	follow_wall_clock(events);
	return outputs__flush(events->outputs);
}

static int on_started(void *self)
{
	struct events *events = self;
	bool per_service = session__options(events->session)->labels.per_service;

	outputs__announce(events->outputs, events->plan.banner);
	session__every(events->session, FLUSH_PERIOD_NS, on_tick, events);
	follow_wall_clock(events);
	return write_line(events, (struct line){ .service = per_service ? "SERVICE" : NULL });
}

static int report_loss(struct events *events)
{
	const struct events_plan *plan = &events->plan;
	uint64_t dropped = events->abandoned + loss__read(events->bpf.loss, LOSS_DROPPED);
	uint64_t unpaired = plan->counts_unpaired ? loss__read(events->bpf.loss, LOSS_UNPAIRED) : 0;
	struct line line = {
		.lost = dropped + unpaired,
		.skipped = plan->tells_of_skips ? loss__read(events->bpf.loss, LOSS_SKIPPED) : 0,
		.wall_ns = clock__wall_ns(),
	};

	if (line.lost || line.skipped)
		write_line(events, line);

	int err = outputs__flush(events->outputs);

	if (err)
		return err;
	if (dropped)
		log_warn("%" PRIu64 " of %" PRIu64
			 " events were dropped: they came faster than they were read; %s",
			 dropped, dropped + events->printed,
			 plan->remedy ?: "narrow them with -p, --comm or --cgroup");
	if (unpaired)
		log_warn("lost %" PRIu64 " events whose start or end could not be recorded",
			 unpaired);
	if (line.skipped)
		log_warn("up to %" PRIu64 " events are missing: the kernel skipped so many runs of "
			 "a program that was already running on their CPU",
			 line.skipped);
	if (!line.lost && !events->printed && !plan->leaves_summary)
		descendants__explain_nothing(&session__options(events->session)->targets,
					     "no events were seen");
	return 0;
}

static int on_report(void *self)
{
	struct events *events = self;
	int err = events__drain(events);

	if (err || events->plan.leaves_loss || !session__is_last_report(events->session))
		return err;
	return report_loss(events);
}

struct events *events__new(struct session *session, struct events_bpf bpf,
			   const struct events_plan *plan)
{
	static const struct part part = { .started = on_started,
					  .report = on_report,
					  .free = free };
	struct events *events = MEM_NEW(struct events);

	*events = (struct events){ .session = session,
				   .outputs = session__outputs(session),
				   .bpf = bpf,
				   .plan = *plan,
				   .ring = ring__open(session, bpf.ring, on_event, events) };
	follow_wall_clock(events);
	return session__own(session, &part, events);
}
