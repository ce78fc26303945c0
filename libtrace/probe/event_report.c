#include "libtrace/probe/event_report.h"

#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/kern/object.h"
#include "libtrace/session/ring.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/event_format.h"
#include "libtrace/events/event_stream.h"
#include "libtrace/stacks/stack_report.h"
#include "libtrace/stacks/stack_summary.h"
#include "libtrace/sys/memory_budget.h"

/* After a signal, the events that wait in the ring get this long to be printed. */
#define PARTING_NS NSEC_PER_SEC
/* More than this on one event is spent once, as on reading a file's symbols, or by the reader. */
#define MAX_CHARGE_NS (10 * NSEC_PER_MSEC)

struct report {
	const struct probes *probes;
	struct output *output;
	struct stack_capture *capture; /* or NULL */
	struct ring *ring;
	uint64_t printed, without_stack, abandoned;
	uint64_t parting_ns;
	bool summarizes;
};

/* For the closing summary of how whole and well named the stacks were. */
static void tally_stacks(struct stack_capture *capture, const struct probe_event *event)
{
	struct task_stack_ids ids = { .user = event->user_stack, .kernel = event->kernel_stack };
	struct tally_key key = {};

	if (tally__translate(&capture->tally, &ids, &key.task))
		tally__add(&capture->tally, &key, 1);
}

static void print_event(struct report *report, const struct probe_event *event)
{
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
		if (report->summarizes)
			tally_stacks(report->capture, event);
	}
	if (output__format(report->output) == FORMAT_JSON)
		probe_event__print_json(&named, output__stream(report->output));
	else
		probe_event__print_text(&named, output__stream(report->output));
	report->printed++;
}

static int on_event(void *context, const void *record, size_t size)
{
	struct report *report = context;
	uint64_t began_ns = signals__received() ? clock__monotonic_ns() : 0;

	if (report->parting_ns >= PARTING_NS) {
		report->abandoned++;
		return 0;
	}
	print_event(report, record);
	if (began_ns)
		report->parting_ns += MIN(clock__monotonic_ns() - began_ns, MAX_CHARGE_NS);
	return 0;
}

static int on_loaded(void *context)
{
	struct report *report = context;
	struct session *session = report->probes->session;

	report->ring = ring__new(session, object__map_fd(report->probes->object, "probe_ring"),
				 on_event, report);
	return report->ring ? event_stream__keep_flushing(session) : -errno;
}

static int warn_of_stacks(const struct report *report)
{
	struct stack_profile profile = { .layout = STACK_LAYOUT_EVENTS };
	int err = stack_report__build(report->capture, &profile);

	if (err)
		return err;
	if (report->without_stack && report->capture->tally.allowance.has_refused)
		log_warn(
			"%" PRIu64
			" stacks found no room; %s could spare no memory for more stacks, so run the tool where there is more",
			report->without_stack, memory_budget__tightest());
	else if (report->without_stack)
		log_warn("%" PRIu64 " stacks found no room; narrow the events with --where",
			 report->without_stack);
	stack_summary__print(report->capture, &profile);
	free((void *)profile.records);
	return 0;
}

static int print_rest(struct report *report)
{
	int err = ring__drain(report->ring);
	uint64_t dropped =
		report->abandoned +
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
	else if (!report->printed && !report->capture)
		log_note("no events were seen");
	return report->capture ? warn_of_stacks(report) : 0;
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
				 .capture = capture,
				 .summarizes = log_is_terminal() };

	session__hook(session, &hooks, &report);
	err = session__start(session, probes->banner);
	if (!err && output__format(report.output) == FORMAT_TEXT)
		probe_event__print_header(&probes->plan, output__stream(report.output));
	while (!err && (err = session__wait(session)) > 0)
		err = print_rest(&report);
	ring__free(report.ring);
	return session__finish(session, err);
}
