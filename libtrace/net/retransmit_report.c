#include "libtrace/net/retransmit_report.h"

#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/events/events.h"
#include "libtrace/io/textfile.h"
#include "libtrace/net/flow.h"
#include "libtrace/sys/host.h"
#include "libtrace/target/descendants.h"

static void print_service(const struct retransmit_report *report, const char *name, FILE *out)
{
	if (report->labels->per_service)
		fprintf(out, "%-*s ", SERVICE_WIDTH, name);
}

static void print_row(const struct retransmit_report *report, const char *left, const char *right,
		      const struct flow_retransmits *row, FILE *out)
{
	uint64_t segments = retransmit_totals__segments(&row->seen.totals);

	print_service(report, row->service, out);
	if (report->by_port)
		fprintf(out, "%-6s %-6s %11" PRIu64, left, right, segments);
	else
		fprintf(out, "%-20s <-> %-20s %10" PRIu64, left, right, segments);
	fputs(!report->extension ? "\n" : report->by_port ? " " : "        ", out);
	if (report->extension)
		columns__print(report->columns, row, 0, out);
}

static void print_flow(const struct retransmit_report *report, const struct flow_retransmits *row,
		       FILE *out)
{
	const struct flow *flow = &row->flow;
	char local[ENDPOINT_SIZE], remote[ENDPOINT_SIZE];

	if (report->by_port) {
		snprintf(local, sizeof(local), "%u", flow->local_port ?: flow->remote_port);
		print_row(report, local, flow__role(flow), row, out);
	} else {
		print_row(report, endpoint__format(&flow->local, flow->local_port, '#', local),
			  endpoint__format(&flow->remote, flow->remote_port, '#', remote), row,
			  out);
	}
}

static int write_text(struct output *output, const void *data)
{
	const struct retransmit_report *report = data;
	const struct retransmit_summary *summary = &report->summary;
	FILE *out = output__stream(output);

	if (!report->counts)
		return 0;
	putc('\n', out);
	print_service(report, "SERVICE", out);
	if (report->by_port)
		fprintf(out, "%-6s %-6s", "PORT", "ROLE");
	else
		fprintf(out, "%-25s %-25s", "LADDR:LPORT", "RADDR:RPORT");
	fprintf(out, " RETRANSMITS%c", report->extension ? ' ' : '\n');
	if (report->extension)
		columns__print_header(report->columns, out);
	VEC_FOR_EACH(&summary->flows, row)
		print_flow(report, row, out);
	if (summary->lost.events)
		print_row(report, "[lost]", "[lost]",
			  &(struct flow_retransmits){ .seen.totals = summary->lost,
						      .service = "[lost]" },
			  out);
	return 0;
}

/* A line with no flow holds what was lost, or says that nothing happened. */
static void write_line(const struct retransmit_report *report, const struct flow_retransmits *row,
		       FILE *out)
{
	const struct retransmit_totals *totals = row ? &row->seen.totals : &report->summary.lost;
	struct json json = JSON_TO(out);

	json__begin_line(&json, "tcpretrans", host__name());
	if (report->counts)
		json__span(&json, report->window.start_ns, report->window.end_ns);
	else
		json__time(&json, "time", report->window.end_ns);
	if (row && report->by_port) {
		json__u64(&json, "port", row->flow.local_port ?: row->flow.remote_port);
		json__string(&json, "tcp_role", flow__role(&row->flow));
	} else if (row) {
		columns__write(report->columns, row, 0, &json);
	}
	if (row)
		json__string(&json, "kind", retransmit_totals__commonest_kind(totals));
	else
		json__u64(&json, "lost", totals->events);
	json__begin_object(&json, "kinds");
	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++)
		json__u64(&json, retransmit_kind_names[kind], totals->segments[kind]);
	json__end_object(&json);
	json__u64(&json, "events", totals->events);
	json__u64(&json, "segments", retransmit_totals__segments(totals));
	json__u64(&json, "failed", totals->failed);
	if (row && row->service)
		json__string(&json, "service", row->service);
	labels__write_json(&report->labels->fixed, &json);
	json__end_line(&json);
}

static int write_json(struct output *output, const void *data)
{
	const struct retransmit_report *report = data;

	VEC_FOR_EACH(&report->summary.flows, row)
		write_line(report, row, output__stream(output));
	if (report->summary.lost.events || (report->counts && !report->summary.flows.count))
		write_line(report, NULL, output__stream(output));
	return 0;
}

const struct writer retransmit_writers[] = {
	{ .format = FORMAT_TEXT, .write = write_text },
	{ .format = FORMAT_JSON, .write = write_json },
	{ .format = FORMAT_PROMETHEUS,
	  .write = retransmit_report__write_metrics,
	  .check = textfile__check },
	{},
};

void retransmit_report__tell(const struct retransmit_report *report, bool shows_flows,
			     const struct target_options *targets)
{
	const struct retransmit_summary *summary = &report->summary;
	uint64_t segments = retransmit_totals__segments(&report->all);
	uint64_t lost_segments = retransmit_totals__segments(&summary->lost);

	if (summary->skipped > summary->unseen)
		log_warn("%" PRIu64 " retransmissions are in no total: the kernel withheld them, "
			 "or they found no room before their owner was known",
			 summary->skipped - summary->unseen);
	if (summary->unseen)
		log_warn("%" PRIu64 " segments of unknown flows are in no total: "
			 "TcpExtTCPRetransFail counted them as failed, but no probe saw them",
			 summary->unseen);
	if (summary->lost.events && !report->counts)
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
		descendants__explain_nothing(targets, "no retransmissions were seen");
}
