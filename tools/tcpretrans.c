/* tcpretrans: TCP retransmissions, with the process that owns each socket. */
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/net/retransmit_lines.h"
#include "libtrace/net/retransmit_report.h"
#include "libtrace/net/retransmits.h"
#include "libtrace/target/descendants.h"

#include "tcpretrans.skel.h"

static struct {
	struct retransmit_options collect;
	struct retransmit_style style;
	bool count;
} opt;
static struct session_options session_options = { .output.writers = retransmit_writers };

static void tell_totals(const struct retransmit_report *report, bool shows_flows)
{
	const struct retransmit_summary *summary = &report->summary;
	uint64_t segments = retransmit_totals__segments(&report->all);
	uint64_t lost_segments = retransmit_totals__segments(&summary->lost);
	const char *problem = opt.style.symbols ? kernel_symbols__problem(opt.style.symbols) : NULL;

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
	struct retransmit_report report = { .window = session__window(reporter->session),
					    .labels = &session_options.labels,
					    .counts = opt.count,
					    .by_port = opt.collect.by_port,
					    .extension = opt.style.extension };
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
	CLI_FLAG(0, "per-port", &opt.collect.by_port, "the same, by the server's port"),
	CLI_FLAG('l', "lossprobe", &opt.collect.new_data_probes,
		 "mark tail loss probes L>, and add those with new data"),
	CLI_FLAG('s', "sequence", &opt.style.sequence, "add the sequence number"),
	CLI_FLAG('e', "extension", &opt.style.extension,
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

	opt.style.symbols = names;
	opt.style.marks_probes = opt.collect.new_data_probes;
	opt.collect.columns = opt.count ? NULL : retransmit_lines__columns(opt.style);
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
