/* tcpretrans: TCP retransmissions, with the process that owns each socket. */
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/io/textfile.h"
#include "libtrace/net/retransmits.h"
#include "libtrace/sym/kernel_symbols.h"
#include "libtrace/sys/host.h"

#include "libtrace/target/descendants.h"
#include "tcpretrans.skel.h"

#define BANNER "Tracing retransmits ... Hit Ctrl-C to end"
#define MAX_TRACING_FRAMES 6

static struct {
	struct retransmit_options collect;
	bool count, sequence, extension;
} opt;
static const struct writer writers[4];
static struct session_options session_options = { .output.writers = writers };
static struct kernel_symbols *symbols; /* with --stacks */

static void print_mark(const struct cell *cell, FILE *out)
{
	const struct retransmit_event *event = cell->row;
	bool is_marked = opt.collect.new_data_probes && event->kind == RETRANSMIT_PROBE;

	cell__print(cell, event->failed ? "F>" : is_marked ? "L>" : "R>", out);
}

/* Leaf first. Returns how many there are. */
static size_t name_frames(const struct retransmit_event *event,
			  const char *names[static RETRANSMIT_MAX_FRAMES])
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
	return count;
}

static void print_stack(const struct cell *cell, FILE *out)
{
	const char *names[RETRANSMIT_MAX_FRAMES];

	for (size_t i = 0, count = name_frames(cell->row, names); i < count; i++)
		fprintf(out, "    %s\n", names[i]);
	fputc('\n', out);
}

static void write_stack(const struct cell *cell, struct json *json)
{
	const char *names[RETRANSMIT_MAX_FRAMES];

	json__begin_array(json, cell->column->key);
	for (size_t i = 0, count = name_frames(cell->row, names); i < count; i++)
		json__string(json, NULL, names[i]);
	json__end_array(json);
}

static const struct cell_type mark_cell = { .print = print_mark };
static const struct cell_type stack_cell = { .print_below = print_stack, .write = write_stack };

#define EVENT(...) COLUMN(struct retransmit_event, __VA_ARGS__)
static const struct column event_columns[] = {
	COLUMN_OF_ROW("TIME", -8, NULL, cell__time_of_day),
	EVENT(owner, "PID", -7, NULL, cell__owner_pid),
	EVENT(owner.tgid, NULL, 0, "pid", cell__unsigned),
	EVENT(owner.comm, NULL, 0, "comm", cell__text),
	EVENT(flow, "IP", -2, "ip", cell__flow),
	EVENT(flow, "LADDR:LPORT", -20, NULL, cell__local_end),
	COLUMN_OF_ROW("T>", 0, NULL, mark_cell),
	EVENT(flow, "RADDR:RPORT", -20, NULL, cell__remote_end),
	EVENT(state, "STATE", -12, "state", cell__tcp_state),
	/* BCC pads this heading even where it ends the line. */
	EVENT(sequence, "SEQ       ", -10, NULL, cell__unsigned, .when = &opt.sequence),
	EVENT(segments, "SEGS", 4, NULL, cell__unsigned, .when = &opt.extension),
	EVENT(kind, "KIND", -7, NULL, cell__word, .words = retransmit_kind_names,
	      .when = &opt.extension),
	EVENT(owner, "COMM", 0, NULL, cell__owner_comm, .when = &opt.extension),
	EVENT(sequence, NULL, 0, "seq", cell__unsigned),
	EVENT(kind, NULL, 0, "kind", cell__word, .words = retransmit_kind_names),
	EVENT(segments, NULL, 0, "segments", cell__unsigned),
	EVENT(failed, NULL, 0, "failed", cell__unsigned),
	COLUMN_OF_ROW(NULL, 0, "stack", stack_cell, .when = &opt.collect.stacks),
	{},
};

/* In text, these are what -e adds. */
#define FLOW(...) COLUMN(struct flow_retransmits, __VA_ARGS__)
static const struct column flow_columns[] = {
	FLOW(seen.totals.events, "EVENTS", 7, NULL, cell__unsigned),
	FLOW(seen.totals.failed, "FAILED", 7, NULL, cell__unsigned),
	FLOW(seen.owner, "PID", -7, NULL, cell__owner_pid),
	FLOW(seen.owner, "COMM", 0, NULL, cell__owner_comm),
	FLOW(seen.owner.tgid, NULL, 0, "pid", cell__unsigned),
	FLOW(seen.owner.comm, NULL, 0, "comm", cell__text),
	FLOW(flow, NULL, 0, "ip", cell__flow),
	FLOW(seen.state, NULL, 0, "state", cell__tcp_state),
	{},
};

struct report {
	struct retransmit_summary summary;
	struct retransmit_totals all; /* recorded or lost */
	struct session_window window;
};

static void print_service(const char *name, FILE *out)
{
	if (session_options.labels.per_service)
		fprintf(out, "%-*s ", SERVICE_WIDTH, name);
}

static void print_flow(const char *local, const char *remote, const struct flow_retransmits *row,
		       FILE *out)
{
	print_service(row->service, out);
	fprintf(out, "%-20s <-> %-20s %10" PRIu64 "%s", local, remote,
		retransmit_totals__segments(&row->seen.totals), opt.extension ? "        " : "\n");
	if (opt.extension)
		columns__print(flow_columns, row, 0, out);
}

static int write_text(struct output *output, const void *data)
{
	const struct retransmit_summary *summary = &((const struct report *)data)->summary;
	char local[ENDPOINT_SIZE], remote[ENDPOINT_SIZE];
	FILE *out = output__stream(output);

	if (!opt.count)
		return 0;
	putc('\n', out);
	print_service("SERVICE", out);
	fprintf(out, "%-25s %-25s RETRANSMITS%c", "LADDR:LPORT", "RADDR:RPORT",
		opt.extension ? ' ' : '\n');
	if (opt.extension)
		columns__print_header(flow_columns, out);
	VEC_FOR_EACH(&summary->flows, row) {
		print_flow(endpoint__format(&row->flow.local, row->flow.local_port, '#', local),
			   endpoint__format(&row->flow.remote, row->flow.remote_port, '#', remote),
			   row, out);
	}
	if (summary->lost.events)
		print_flow("[lost]", "[lost]",
			   &(struct flow_retransmits){ .seen.totals = summary->lost,
						       .service = "[lost]" },
			   out);
	return 0;
}

/* A line with no flow holds what was lost, or says that nothing happened. */
static void write_line(const struct report *report, const struct flow_retransmits *row, FILE *out)
{
	const struct retransmit_totals *totals = row ? &row->seen.totals : &report->summary.lost;
	struct json json = JSON_TO(out);

	json__begin_line(&json, "tcpretrans", host__name());
	if (opt.count)
		json__span(&json, report->window.start_ns, report->window.end_ns);
	else
		json__time(&json, "time", report->window.end_ns);
	if (row) {
		columns__write(flow_columns, row, 0, &json);
		json__string(&json, "kind", retransmit_totals__commonest_kind(totals));
	} else {
		json__u64(&json, "lost", totals->events);
	}
	json__begin_object(&json, "kinds");
	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++)
		json__u64(&json, retransmit_kind_names[kind], totals->segments[kind]);
	json__end_object(&json);
	json__u64(&json, "events", totals->events);
	json__u64(&json, "segments", retransmit_totals__segments(totals));
	json__u64(&json, "failed", totals->failed);
	if (row && row->service)
		json__string(&json, "service", row->service);
	labels__write_json(&session_options.labels.fixed, &json);
	json__end_line(&json);
}

static int write_json(struct output *output, const void *data)
{
	const struct report *report = data;

	VEC_FOR_EACH(&report->summary.flows, row)
		write_line(report, row, output__stream(output));
	if (report->summary.lost.events || (opt.count && !report->summary.flows.count))
		write_line(report, NULL, output__stream(output));
	return 0;
}

static void add_counter(struct prom *prom, const char *name, const char *help,
			const struct labels *labels, uint64_t count)
{
	prom_metric__add_fixed(prom__metric(prom, PROM_COUNTER, name, help), labels,
			       &session_options.labels.fixed, PROM_COUNT(count));
}

/* The service may be NULL. One that is not has a series only for the kinds that it has had. */
static void add_totals(struct prom *prom, const char *service,
		       const struct retransmit_totals *totals)
{
	struct label items[] = { { .name = "service", .value = service }, { .name = "kind" } };
	struct labels own = { items, service ? 1 : 0 };
	struct labels with_kind = { items + !service, own.count + 1 };

	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++) {
		items[1].value = retransmit_kind_names[kind];
		if (!service || totals->segments[kind])
			add_counter(prom, "tracewell_tcpretrans_segments_total",
				    "TCP segments retransmitted.", &with_kind,
				    totals->segments[kind]);
	}
	add_counter(prom, "tracewell_tcpretrans_failed_segments_total",
		    "Retransmitted segments that never left this host.", &own, totals->failed);
	add_counter(prom, "tracewell_tcpretrans_events_total",
		    "TCP retransmissions, each of one or more segments.", &own, totals->events);
}

/* No label names a flow, so what found no room among the flows still counts in full. */
static int write_metrics(struct output *output, const void *data)
{
	const struct report *report = data;
	OWNED_PROM struct prom prom = { .max_series = PROM_MAX_RUN_SERIES };

	if (session_options.labels.per_service) {
		VEC_FOR_EACH(&report->summary.flows, row)
			add_totals(&prom, row->service, &row->seen.totals);
		if (report->summary.lost.events)
			add_totals(&prom, "[lost]", &report->summary.lost);
	} else {
		add_totals(&prom, NULL, &report->all);
	}
	prom__add_coverage(&prom, "tcpretrans", &session_options.labels.fixed,
			   report->window.end_ns - report->window.start_ns,
			   report->summary.skipped);
	return textfile__write(output, &prom, true);
}

static const struct writer writers[4] = {
	{ .format = FORMAT_TEXT, .write = write_text },
	{ .format = FORMAT_JSON, .write = write_json },
	{ .format = FORMAT_PROMETHEUS, .write = write_metrics, .check = textfile__check },
	{},
};

static void tell_totals(const struct report *report, bool shows_flows)
{
	const struct retransmit_summary *summary = &report->summary;
	uint64_t segments = retransmit_totals__segments(&report->all);
	uint64_t lost_segments = retransmit_totals__segments(&summary->lost);
	const char *problem = symbols ? kernel_symbols__problem(symbols) : NULL;

	if (problem)
		log_warn("%s", problem);
	if (summary->skipped > summary->unseen)
		log_warn("%" PRIu64 " retransmissions are in no total: the kernel withheld them, "
			 "or they found no room before their owner was known",
			 summary->skipped - summary->unseen);
	if (summary->unseen)
		log_warn("%" PRIu64 " segments of unknown flows are in no total: "
			 "TcpExtTCPRetransFail counted them as failed, but no probe saw them",
			 summary->unseen);
	if (summary->lost.events && !opt.count)
		log_warn("%llu lines (%" PRIu64 " segments) were dropped, of %llu (%" PRIu64
			 " segments): they came faster than they were read; use -c or a filter",
			 summary->lost.events, lost_segments, report->all.events, segments);
	else if (summary->lost.events && shows_flows)
		log_warn("%" PRIu64 " segments are counted as lost, under no flow; "
			 "raise --hash-storage-size or use a filter",
			 lost_segments);
	else if (report->all.events)
		log_note("%" PRIu64 " segments in %llu retransmissions", segments,
			 report->all.events);
	else
		descendants__explain_nothing(&session_options.targets,
					     "no retransmissions were seen");
}

struct reporter {
	struct session *session;
	struct retransmits *retransmits;
	bool shows_flows;
};

static int on_report(void *self)
{
	const struct reporter *reporter = self;
	struct outputs *outputs = session__outputs(reporter->session);
	struct report report = { .window = session__window(reporter->session) };
	int err = retransmits__read(reporter->retransmits, &report.summary);

	report.all = report.summary.recorded;
	retransmit_totals__add(&report.all, &report.summary.lost);
	err = err ?: outputs__write(outputs, &report) ?: outputs__flush(outputs);
	if (!err)
		tell_totals(&report, reporter->shows_flows);
	retransmit_summary__done(&report.summary);
	return err;
}

static const struct cli_option options[] = {
	ARG_DURATION(&session_options.schedule),
	CLI_HEADING("Output"),
	CLI_FLAG('c', "count", &opt.count, "segments by flow at the end, in place of events"),
	CLI_FLAG('l', "lossprobe", &opt.collect.new_data_probes,
		 "mark tail loss probes L>, and add those with new data"),
	CLI_FLAG('s', "sequence", &opt.sequence, "add the sequence number"),
	CLI_FLAG('e', "extension", &opt.extension,
		 "add the segment count, the kind and the owner's name"),
	CLI_FLAG(0, "stacks", &opt.collect.stacks, "add the kernel stack"),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output, "text, json or prometheus (which implies -c)"),
	OPTS_LABELS(&session_options.labels),
	CLI_RANGE(0, "hash-storage-size", "N", &opt.collect.max_flows, 1, 1 << 22,
		  "flows that -c can hold (16384)"),
	OPTS_FLOW(&opt.collect.flows),
	OPTS_TARGET_WITH(&session_options.targets, 0,
			 CLI_REFUSED("tid", "TID", "a socket belongs to a process, so use -p")),
	OPTS_SESSION(&session_options),
	{},
};

static int run(void)
{
	int err = flow_options__check(&opt.collect.flows);

	if (err)
		return err;

	OWNED(session) *session = session__new(&session_options);
	struct tcpretrans_bpf *skel = session ? SESSION_OPEN(session, tcpretrans_bpf) : NULL;

	if (!skel)
		return -errno;

	const struct outputs *outputs = session__outputs(session);

	opt.count |= outputs__find(outputs, FORMAT_PROMETHEUS) != NULL;
	if (opt.count && opt.collect.stacks)
		return cli__usage_error("totals have no stacks; leave out --stacks, or -c");
	opt.collect.columns = opt.count ? NULL : event_columns;
	opt.collect.banner = BANNER;

	OWNED(kernel_symbols) *names =
		opt.collect.stacks ? kernel_symbols__new(KALLSYMS_PATH) : NULL;
	static const struct part part = { .report = on_report };
	struct reporter reporter = {
		.session = session,
		.shows_flows = session_options.labels.per_service ||
			       outputs__find(outputs, FORMAT_TEXT) ||
			       outputs__find(outputs, FORMAT_JSON),
		.retransmits = retransmits__new(session, RETRANSMITS_BPF(skel), &opt.collect),
	};

	if (!reporter.retransmits)
		return -errno;
	symbols = names;
	session__own(session, &part, &reporter);
	return session__run(session, opt.count ? BANNER : NULL);
}

const struct cli tcpretrans_tool = {
	.question = "Which connections retransmit?",
	.summary = "Show TCP retransmissions, with the process that owns each socket.",
	.examples = "tcpretrans                        a line for each retransmission\n"
		    "tcpretrans -c 30                  segments by flow, over 30 seconds\n"
		    "tcpretrans -e --port 5432         one service, with kinds and names\n"
		    "tcpretrans -j --addr 10.0.0.0/8   one network, as JSON Lines\n"
		    "tcpretrans -c -o tcp.prom 55      add to a node_exporter textfile\n",
	.options = options,
	.run = run,
};
