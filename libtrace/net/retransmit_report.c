#include "libtrace/net/retransmit_report.h"

#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/events/event_stream.h"
#include "libtrace/io/textfile.h"
#include "libtrace/sym/kernel_symbols.h"
#include "libtrace/sys/host.h"

#define MAX_TRACING_FRAMES 6

struct report {
	const struct retransmit_report_options *options;
	struct output *output;
	struct kernel_symbols *symbols; /* with --stacks */
	bool count;
};

static void name_frames(struct kernel_symbols *symbols, const struct retransmit_event *event,
			const char *names[static RETRANSMIT_MAX_FRAMES + 1])
{
	size_t count = 0;

	for (uint32_t i = 0; i < event->frame_count; i++) {
		struct frame frame;

		kernel_symbols__resolve(symbols, event->frames[i] - 1, &frame);
		names[count++] = frame.name;
		/* Our own program comes before these, and may have no name. */
		if (i < MAX_TRACING_FRAMES && kernel_symbol__is_tracer(frame.name))
			count = 0;
	}
	names[count] = NULL;
}

static int print_event(void *context, const struct retransmit_event *event)
{
	struct report *report = context;
	const char *names[RETRANSMIT_MAX_FRAMES + 1];
	const char **stack = report->symbols ? names : NULL;
	FILE *out = output__stream(report->output);
	struct retransmit_origin origin = {
		.host = host__name(),
		.end_ns = event_stream__wall_ns(event->time_ns),
	};

	if (stack)
		name_frames(report->symbols, event, names);
	if (output__format(report->output) == FORMAT_JSON)
		retransmit__print_json(event, stack, &origin, out);
	else
		retransmit__print_text(event, stack, &origin, &report->options->style, out);
	return 0;
}

static void tell_totals(const struct report *report, const struct retransmit_summary *summary)
{
	struct retransmit_totals all = summary->recorded;
	uint64_t lost_segments = retransmit_totals__segments(&summary->lost);
	const char *problem = report->symbols ? kernel_symbols__problem(report->symbols) : NULL;

	retransmit_totals__add(&all, &summary->lost);
	if (problem)
		log_warn("%s", problem);
	if (summary->skipped)
		log_warn(
			"%" PRIu64
			" retransmissions are in no total: the kernel withheld them, or they found no room before their owner was known",
			summary->skipped);
	if (summary->lost.events && !report->count)
		log_warn("%llu lines (%" PRIu64 " segments) were dropped, of %llu (%" PRIu64
			 " segments): they came faster than they were read; use -c or a filter",
			 summary->lost.events, lost_segments, all.events,
			 retransmit_totals__segments(&all));
	else if (summary->lost.events && output__format(report->output) != FORMAT_PROMETHEUS)
		log_warn("%" PRIu64 " segments are counted as lost, under no flow; "
			 "raise --hash-storage-size or use a filter",
			 lost_segments);
	else if (all.events)
		log_note("%" PRIu64 " segments in %llu retransmissions",
			 retransmit_totals__segments(&all), all.events);
	else
		log_note("no retransmissions were seen");
}

static int print_summary(struct report *report, struct retransmits *retransmits,
			 struct session_window window)
{
	OWNED_RETRANSMIT_SUMMARY struct retransmit_summary summary = {};
	struct retransmit_origin origin = { host__name(), report->count ? window.start_ns : 0,
					    window.end_ns };
	enum format format = output__format(report->output);
	FILE *out = output__stream(report->output);
	OWNED_PROM struct prom metrics = {};
	int err = retransmits__read(retransmits, &summary);

	if (err)
		return err;
	retransmit_summary__sort(&summary);
	if (format == FORMAT_PROMETHEUS) {
		retransmit_summary__add_metrics(&summary, window.end_ns - window.start_ns,
						&metrics);
		err = textfile__write(report->output, &metrics, true);
	} else if (format == FORMAT_JSON) {
		retransmit_summary__print_json(&summary, &origin, out);
	} else if (report->count) {
		retransmit_summary__print_text(&summary, &report->options->style, out);
	}
	err = err ?: output__flush(report->output);
	if (!err)
		tell_totals(report, &summary);
	return err;
}

int retransmit_report__run(struct session *session, const struct bpf_object *object,
			   const struct retransmit_report_options *options)
{
	struct report report = { .options = options, .output = session__output(session) };
	enum format format = output__format(report.output);

	report.count = options->count || format == FORMAT_PROMETHEUS;
	if (report.count && options->collect.stacks)
		return cli__usage_error("totals have no stacks; leave out --stacks, or -c");

	OWNED(kernel_symbols) *symbols =
		options->collect.stacks ? kernel_symbols__new(KALLSYMS_PATH) : NULL;
	OWNED(retransmits) *retransmits = retransmits__new(
		session, object, &options->collect, report.count ? NULL : print_event, &report);

	if (!retransmits)
		return -errno;
	report.symbols = symbols;

	int err = textfile__check(report.output);

	if (!err && !report.count)
		err = event_stream__keep_flushing(session);
	err = err ?: session__start(session, "Tracing retransmits ... Hit Ctrl-C to end");
	if (!err && !report.count && format == FORMAT_TEXT)
		retransmit__print_header(&options->style, output__stream(report.output));
	while (!err && (err = session__wait(session)) > 0)
		err = print_summary(&report, retransmits, session__window(session));
	return session__finish(session, err);
}
