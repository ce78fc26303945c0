/* tcpretrans: TCP retransmissions, with the process that owns each socket. */
#include "libtrace/base/log.h"
#include "libtrace/net/retransmit_report.h"
#include "libtrace/net/retransmits.h"
#include "libtrace/net/retransmit_stack.h"
#include "libtrace/sym/kernel_symbols.h"

#include "tcpretrans.skel.h"

static struct {
	struct retransmit_options collect;
	struct kernel_symbols *symbols; /* NULL without stacks */
	bool count, sequence, extension;
} opt;
static struct session_options session_options = { .output.writers = retransmit_writers };

static void print_mark(const struct cell *cell, FILE *out)
{
	const struct retransmit_event *event = cell->row;
	bool is_marked = opt.collect.new_data_probes && event->kind == RETRANSMIT_PROBE;

	cell__print(cell, event->failed ? "F>" : is_marked ? "L>" : "R>", out);
}

static const struct cell_type mark_cell = { .print = print_mark };

#define EVENT(...) COLUMN(struct retransmit_event, __VA_ARGS__)
static const struct column columns[] = {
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
	COLUMN_OF_ROW(NULL, 0, "stack", cell__retransmit_stack, .when = &opt.collect.stacks,
		      .context = &opt.symbols),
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

static const struct column port_columns[] = {
	FLOW(seen.totals.events, "EVENTS", 7, NULL, cell__unsigned),
	FLOW(seen.totals.failed, "FAILED", 7, NULL, cell__unsigned),
	{},
};

struct reporter {
	struct session *session;
	struct retransmits *retransmits;
	bool shows_flows;
};

static int on_report(void *self)
{
	const struct reporter *reporter = self;
	struct outputs *outputs = session__outputs(reporter->session);
	struct retransmit_report report = { .window = session__window(reporter->session),
					    .labels = &session_options.labels,
					    .columns = opt.collect.by_port ? port_columns
									   : flow_columns,
					    .counts = opt.count,
					    .by_port = opt.collect.by_port,
					    .extension = opt.extension };
	int err = retransmits__read(reporter->retransmits, &report.summary);

	report.all = report.summary.recorded;
	retransmit_totals__add(&report.all, &report.summary.lost);
	err = err ?: outputs__write(outputs, &report) ?: outputs__flush(outputs);
	if (!err && opt.symbols && kernel_symbols__problem(opt.symbols))
		log_warn("%s", kernel_symbols__problem(opt.symbols));
	if (!err)
		retransmit_report__tell(&report, reporter->shows_flows, &session_options.targets);
	retransmit_summary__done(&report.summary);
	return err;
}

static const struct cli_option options[] = {
	ARG_DURATION(&session_options.schedule),
	CLI_HEADING("Output"),
	CLI_FLAG('c', "count", &opt.count, "segments by flow at the end, in place of events"),
	CLI_FLAG(0, "per-port", &opt.collect.by_port, "the same, by the server's port"),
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

static const char *banner(void)
{
	static char line[80];
	char end[48];

	if (!session_options.schedule.duration_ns)
		return "Tracing retransmits ... Hit Ctrl-C to end";
	snprintf(line, sizeof(line), "Tracing retransmits%s",
		 schedule__describe(&session_options.schedule, end));
	return line;
}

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

	opt.count |= opt.collect.by_port || outputs__find(outputs, FORMAT_PROMETHEUS);
	if (opt.count && opt.collect.stacks)
		return cli__usage_error("totals have no stacks; leave out --stacks, or -c");

	OWNED(kernel_symbols) *names =
		opt.collect.stacks ? kernel_symbols__new(KALLSYMS_PATH) : NULL;

	opt.symbols = names;
	opt.collect.columns = opt.count ? NULL : columns;
	opt.collect.banner = banner();

	static const struct part part = { .report = on_report };
	struct reporter reporter = {
		.session = session,
		.shows_flows = session_options.labels.per_service || opt.collect.by_port ||
			       outputs__find(outputs, FORMAT_TEXT) ||
			       outputs__find(outputs, FORMAT_JSON),
		.retransmits = retransmits__new(session, RETRANSMITS_BPF(skel), &opt.collect),
	};

	if (!reporter.retransmits)
		return -errno;
	session__own(session, &part, &reporter);
	return session__run(session, opt.count ? opt.collect.banner : NULL);
}

const struct cli tcpretrans_tool = {
	.question = "Which connections retransmit?",
	.summary = "Show TCP retransmissions, with the process that owns each socket.",
	.examples = "tcpretrans                        a line for each retransmission\n"
		    "tcpretrans -c 30                  segments by flow, over 30 seconds\n"
		    "tcpretrans --per-port 30          the same, by the server's port\n"
		    "tcpretrans -e --port 5432         one service, with kinds and names\n"
		    "tcpretrans -j --addr 10.0.0.0/8   one network, as JSON Lines\n"
		    "tcpretrans -c -o tcp.prom 55      add to a node_exporter textfile\n",
	.options = options,
	.run = run,
};
