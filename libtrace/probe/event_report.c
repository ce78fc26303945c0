#include "libtrace/probe/event_report.h"

#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/kern/object.h"
#include "libtrace/kern/ring.h"
#include "libtrace/probe/event_format.h"
#include "libtrace/report/event_stream.h"
#include "libtrace/stacks/capture.h"

struct report {
	const struct probes *probes;
	struct output *output;
	struct stack_capture *capture; /* or NULL */
	struct ring *ring;
	uint64_t printed, without_stack;
};

static int print_event(void *context, const void *record, size_t size)
{
	struct report *report = context;
	const struct probe_event *event = record;
	struct named_event named = {
		.event = event,
		.plan = &report->probes->plan,
		.wall_ns = event_stream__wall_ns(event->time_ns),
	};

	if (report->capture) {
		named.kernel = stack_capture__stack(report->capture, event->kernel_stack);
		named.user = stack_capture__stack(report->capture, event->user_stack);
		report->without_stack += event->lacks_stack || (event->user_stack && !named.user) ||
					 (event->kernel_stack && !named.kernel);
	}
	if (output__format(report->output) == FORMAT_JSON)
		probe_event__print_json(&named, output__stream(report->output));
	else
		probe_event__print_text(&named, output__stream(report->output));
	report->printed++;
	return 0;
}

static int on_loaded(void *context)
{
	struct report *report = context;
	struct session *session = report->probes->session;

	report->ring = ring__new(session, object__map_fd(report->probes->object, "probe_ring"),
				 print_event, report);
	return report->ring ? event_stream__keep_flushing(session) : -errno;
}

static int print_rest(struct report *report)
{
	int err = ring__drain(report->ring);
	uint64_t dropped =
		OBJECT_GLOBAL(report->probes->object, struct probe_losses, "probe_losses")->dropped;

	if (dropped && output__format(report->output) == FORMAT_JSON)
		probe_event__print_loss(clock__wall_ns(), dropped, output__stream(report->output));
	err = err ?: output__flush(report->output);
	if (err)
		return err;
	if (dropped)
		log_warn("%" PRIu64 " of %" PRIu64
			 " events were dropped: they came faster than they "
			 "were read; narrow them with --where, or count them with funccount",
			 dropped, dropped + report->printed);
	else if (!report->printed)
		log_note("no events were seen");
	if (report->without_stack)
		log_warn("%" PRIu64 " stacks found no room; narrow the events with --where",
			 report->without_stack);
	return 0;
}

int event_report__run(struct probes *probes, struct session *session,
		      const struct bpf_object *object, const struct stack_options *stack_options)
{
	static const struct session_hooks hooks = { .loaded = on_loaded };
	int err = probes__join(probes, session, object);

	if (err)
		return err;

	OWNED(stack_capture) *capture = probes->plan.options->takes_stacks
						? stack_capture__new(session, object, stack_options)
						: NULL;
	struct report report = { .probes = probes,
				 .output = session__output(session),
				 .capture = capture };

	session__hook(session, &hooks, &report);
	err = session__start(session, probes->banner);
	if (!err && output__format(report.output) == FORMAT_TEXT)
		probe_event__print_header(&probes->plan, output__stream(report.output));
	while (!err && (err = session__wait(session)) > 0)
		err = print_rest(&report);
	ring__free(report.ring);
	return session__finish(session, err);
}
