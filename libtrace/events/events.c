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
};

/* An event, a count of those lost, or with neither the headings. */
struct line {
	const struct column *columns;
	const void *row;
	uint64_t lost;
	uint64_t wall_ns;
	const char *service; /* or its heading; NULL without --per-service */
	const struct labels *fixed;
};

static int write_text(struct output *output, const void *report)
{
	const struct line *line = report;

	if (line->service)
		fprintf(output__stream(output), "%-*s ", SERVICE_WIDTH, line->service);
	if (line->row)
		columns__print(line->columns, line->row, line->wall_ns, output__stream(output));
	else if (!line->lost)
		columns__print_header(line->columns, output__stream(output));
	return 0;
}

static int write_json(struct output *output, const void *report)
{
	const struct line *line = report;
	struct json json = JSON_TO(output__stream(output));

	if (!line->row && !line->lost)
		return 0;
	json__begin_line(&json, program_invocation_short_name, host__name());
	json__time(&json, "time", line->wall_ns);
	if (line->row)
		columns__write(line->columns, line->row, line->wall_ns, &json);
	else
		json__u64(&json, "lost", line->lost);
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
	line.columns = events->plan.columns;
	line.fixed = &session__options(events->session)->labels.fixed;
	return outputs__write_with(events->outputs, event_writers, &line);
}

int events__print(struct events *events, const void *row)
{
	uint64_t age_ns = timens__kernel_now_ns() - *(const __u64 *)row;
	size_t offset = events->plan.service_offset ?: offsetof(struct event_head, service);
	uint64_t key = *(const __u64 *)((const char *)row + offset);

	events->printed++;
	return write_line(events,
			  (struct line){ .row = row,
					 .wall_ns = clock__wall_ns() - age_ns,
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

static int flush(void *outputs)
{
	return outputs__flush(outputs);
}

static int on_started(void *self)
{
	struct events *events = self;
	bool per_service = session__options(events->session)->labels.per_service;

	outputs__announce(events->outputs, events->plan.banner);
	session__every(events->session, FLUSH_PERIOD_NS, flush, events->outputs);
	return write_line(events, (struct line){ .service = per_service ? "SERVICE" : NULL });
}

static int on_report(void *self)
{
	struct events *events = self;
	int err = events__drain(events);

	if (err || events->plan.leaves_loss || !session__is_last_report(events->session))
		return err;

	uint64_t lost = events->abandoned + *events->bpf.dropped;

	if (lost)
		write_line(events, (struct line){ .lost = lost, .wall_ns = clock__wall_ns() });
	err = outputs__flush(events->outputs);
	if (!err && lost)
		log_warn("%" PRIu64 " of %" PRIu64
			 " events were dropped: they came faster than they were read; %s",
			 lost, lost + events->printed,
			 events->plan.remedy ?: "narrow them with -p, --comm or --cgroup");
	else if (!err && !events->printed && !events->plan.leaves_summary)
		descendants__explain_nothing(&session__options(events->session)->targets,
					     "no events were seen");
	return err;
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
	return session__own(session, &part, events);
}
