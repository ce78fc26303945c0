#include "libtrace/path/spans.h"

#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/maps.h"
#include "libtrace/path/ration.h"
#include "libtrace/path/span_filter.h"
#include "libtrace/session/ring.h"
#include "libtrace/stacks/report.h"
#include "libtrace/sys/timens.h"

#define TICK_NS (250 * NSEC_PER_MSEC)

struct spans {
	struct session *session;
	struct recorder *recorder;
	struct span_source source;
	struct ring *ring; /* NULL for a command */
	struct ration ration;
	struct span_summary summary;
	struct stack_style style;
	struct span_filter filter;
};

static int write_report(struct spans *spans, struct span_report report)
{
	struct outputs *outputs = session__outputs(spans->session);

	report.is_command = !spans->ring;
	report.is_brief = spans->style.brief;
	return outputs__write(outputs, &report) ?: outputs__flush(outputs);
}

/* A pick that stands for none is only shown. */
static int explain(struct spans *spans, const struct pick *pick)
{
	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	struct pool strings = {};
	struct span span = {
		.trigger = pick->trigger,
		.wall_end_ns = clock__wall_ns() - (timens__kernel_now_ns() - pick->trigger.end_ns),
		.labels = session__labels(spans->session,
					  session__options(spans->session)->labels.per_service
						  ? pick->trigger.service
						  : 0),
		.stands_for = pick->count,
	};

	spans->source.describe(spans->source.context, &span, &strings);

	int err = recorder__explain(spans->recorder, &span);

	if (!err && span_filter__keeps(&spans->filter, &spans->style, &span, pick->ns)) {
		err = write_report(spans, (struct span_report){ .span = &span });
		if (pick->count)
			causes__add(&spans->summary.causes, &span, pick->ns);
	}
	spans->summary.explained += pick->count > 0;
	path__done(&span.path);
	table__done(&span.stacks);
	pool__done(&strings);
	ration__charge(&spans->ration, clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns,
		       span.search_ns, clock__monotonic_ns());
	return err;
}

/* Once any is put by, all are until the next tick, or the sample would favour the lucky. */
static bool has_time(const struct spans *spans)
{
	return !spans->ration.worst.count && ration__allows(&spans->ration, clock__monotonic_ns());
}

static int take(struct spans *spans, const struct trigger *trigger)
{
	spans->summary.slow++;
	spans->summary.open += trigger->is_open;
	if (has_time(spans))
		return explain(spans, &(struct pick){ *trigger, 1, trigger__ns(trigger) });
	ration__put_by(&spans->ration, trigger);
	if (spans->ring)
		spans->source.bpf.control->is_quiet = true;
	return 0;
}

int spans__offer(struct spans *spans, const struct trigger *trigger)
{
	spans->summary.seen++;
	return take(spans, trigger);
}

int spans__preview(struct spans *spans, const struct trigger *trigger)
{
	return has_time(spans) ? explain(spans, &(struct pick){ .trigger = *trigger }) : 0;
}

void spans__set_unlisted(struct spans *spans, char *text)
{
	spans->summary.unlisted = text;
}

static int on_trigger(void *spans, const void *trigger, size_t size)
{
	return take(spans, trigger);
}

static int explain_those_put_by(struct spans *spans)
{
	struct pick picks[2];
	size_t count = ration__take(&spans->ration, picks);
	int err = 0;

	for (size_t i = 0; !err && i < count; i++)
		err = explain(spans, &picks[i]);
	return err;
}

static int on_tick(void *context)
{
	struct spans *spans = context;

	if (!spans->ration.worst.count)
		spans->source.bpf.control->is_quiet = false;
	return ration__allows(&spans->ration, clock__monotonic_ns()) ? explain_those_put_by(spans)
								     : 0;
}

static int on_started(void *self)
{
	struct spans *spans = self;

	if (spans->ring)
		session__every(spans->session, TICK_NS, on_tick, spans);
	return 0;
}

static int on_stopped(void *self)
{
	struct spans *spans = self;
	const struct span_source *source = &spans->source;

	return (spans->ring ? ring__drain(spans->ring) : 0)
		       ?: (source->finish ? source->finish(source->context, spans) : 0)
		       ?: explain_those_put_by(spans);
}

static void add_kernels_counts(struct spans *spans)
{
	const struct triggers_bpf *bpf = &spans->source.bpf;

	spans->summary.seen += maps__sum_counter(bpf->seen, 0);
	spans->summary.slow += bpf->control->dropped;
	causes__add_lost(&spans->summary.causes, bpf->control->dropped_ns);
	spans->filter.whole_ns += bpf->control->dropped_ns;
}

static int on_report(void *self)
{
	struct spans *spans = self;
	struct span_summary *summary = &spans->summary;
	struct stack_profile profile = { .layout = STACK_LAYOUT_WAITS,
					 .unit = STACK_UNIT_NS,
					 .event = STACK_EVENT_CRITICAL };

	stack_report__fill_heading(spans->session, &profile);
	if (spans->ring)
		add_kernels_counts(spans);
	profile.dropped = spans->filter.unfocused_ns + spans->filter.ignored_ns;
	profile.dropped_shares = summary->dropped =
		span_filter__describe(&spans->filter, &spans->style);
	causes__fill_profile(&summary->causes, &profile);

	int err = write_report(spans, (struct span_report){ .summary = summary,
							    .stacks = &(struct stack_output){
								    .profile = &profile,
								    .style = &spans->style } });

	free((void *)profile.samples);
	if (!err && profile.dropped)
		log_warn("of the slow %s' time, dropped %s", summary->noun, summary->dropped);
	if (!err && summary->explained < summary->slow)
		log_warn(
			"%" PRIu64 " of the %" PRIu64
			" slow %s were explained, the worst and a sample, so totals by cause are estimates; raise --slower",
			summary->explained, summary->slow, summary->noun);
	return err;
}

static void on_free(void *self)
{
	struct spans *spans = self;

	causes__done(&spans->summary.causes);
	free(spans->summary.dropped);
	free(spans->summary.unlisted);
	free(spans);
}

struct spans *spans__new(struct session *session, struct recorder *recorder,
			 const struct recorder_options *options, struct span_source source)
{
	static const struct part part = {
		.started = on_started, .stopped = on_stopped, .report = on_report, .free = on_free
	};
	struct spans *spans = MEM_NEW(struct spans);

	*spans = (struct spans){ session, recorder, source,
				 .summary = { source.noun, options->slower_ns,
					      .causes = CAUSES_EMPTY } };
	spans->style = options->stacks.style;
	spans->style.per_service = session__options(session)->labels.per_service;
	spans->summary.causes.omits_client_ports = true;
	if (source.bpf.ring) {
		*source.bpf.slower_ns = options->slower_ns;
		spans->ring = ring__open(session, source.bpf.ring, on_trigger, spans);
	}
	return session__own(session, &part, spans);
}
