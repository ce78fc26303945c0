#include "libtrace/net/retransmit_report.h"

#include <inttypes.h>

#include "libtrace/events/events.h"
#include "libtrace/io/textfile.h"
#include "libtrace/net/flow.h"
#include "libtrace/net/socket_owners.h"
#include "libtrace/sys/host.h"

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
		columns__print(report->by_port ? port_columns : flow_columns, row, 0, out);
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
		columns__print_header(report->by_port ? port_columns : flow_columns, out);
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
		columns__write(flow_columns, row, 0, &json);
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
