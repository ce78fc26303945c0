#include "libtrace/net/retransmit_format.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/net/flow.h"

#define ENDPOINT_SIZE (IP_TEXT_SIZE + 8)

/* BCC writes ADDR:PORT for an event and [ADDR]#PORT for a flow. IPv6 always has the brackets. */
static const char *endpoint(const struct ip_address *address, uint16_t port, char separator,
			    char text[static ENDPOINT_SIZE])
{
	bool bare = separator == ':' && ip_address__is_v4(address);
	char ip[IP_TEXT_SIZE];

	snprintf(text, ENDPOINT_SIZE, bare ? "%s%c%u" : "[%s]%c%u", ip_address__format(address, ip),
		 separator, port);
	return text;
}

static const char *owner_name(const struct socket_owner *owner, char text[static COMM_SIZE])
{
	memcpy(text, owner->comm, COMM_SIZE);
	text__make_printable(text);
	return owner->tgid ? text : "-";
}

static const char *owner_id(const struct socket_owner *owner, char text[static 12])
{
	snprintf(text, 12, "%u", owner->tgid);
	return owner->tgid ? text : "-";
}

static int state_width(const struct retransmit_style *style)
{
	return style->sequence || style->extension ? 12 : 0;
}

void retransmit__print_header(const struct retransmit_style *style, FILE *out)
{
	fprintf(out, "%-8s %-7s %-2s %-20s T> %-20s %-*s", "TIME", "PID", "IP", "LADDR:LPORT",
		"RADDR:RPORT", state_width(style), "STATE");
	if (style->sequence)
		fprintf(out, " %-10s", "SEQ");
	if (style->extension)
		fprintf(out, " %4s %-7s %s", "SEGS", "KIND", "COMM");
	fputc('\n', out);
}

void retransmit__print_text(const struct retransmit_event *event, const char *const *stack,
			    const struct retransmit_origin *origin,
			    const struct retransmit_style *style, FILE *out)
{
	const struct flow *flow = &event->flow;
	char time[TIMESTAMP_SIZE], local[ENDPOINT_SIZE], remote[ENDPOINT_SIZE];
	char id[12], state[4], comm[COMM_SIZE];
	char mark = style->mark_probes && event->kind == RETRANSMIT_PROBE ? 'L' : 'R';

	fprintf(out, "%-8s %-7s %-2d %-20s %c> %-20s %-*s",
		timestamp__time_of_day(origin->end_ns, time), owner_id(&event->owner, id),
		flow__ip_version(flow), endpoint(&flow->local, flow->local_port, ':', local),
		event->failed ? 'F' : mark, endpoint(&flow->remote, flow->remote_port, ':', remote),
		state_width(style), tcp_state__name(event->state, state));
	if (style->sequence)
		fprintf(out, " %-*u", style->extension ? 10 : 0, event->sequence);
	if (style->extension)
		fprintf(out, " %4u %-7s %s", event->segments, retransmit_kind_names[event->kind],
			owner_name(&event->owner, comm));
	fputc('\n', out);
	if (!stack)
		return;
	for (; *stack; stack++)
		fprintf(out, "    %s\n", *stack);
	fputc('\n', out);
}

static void begin_line(struct json *json, const struct retransmit_origin *origin)
{
	json__begin_line(json, "tcpretrans", origin->host);
	if (origin->start_ns)
		json__span(json, origin->start_ns, origin->end_ns);
	else
		json__time(json, "time", origin->end_ns);
}

static void write_flow(struct json *json, const struct flow *flow, const struct socket_owner *owner,
		       uint8_t state)
{
	char text[IP_TEXT_SIZE];

	json__u64(json, "pid", owner->tgid);
	json__string(json, "comm", owner->comm);
	json__u64(json, "netns", flow->netns);
	json__u64(json, "ip", flow__ip_version(flow));
	json__string(json, "laddr", ip_address__format(&flow->local, text));
	json__u64(json, "lport", flow->local_port);
	json__string(json, "raddr", ip_address__format(&flow->remote, text));
	json__u64(json, "rport", flow->remote_port);
	json__string(json, "state", tcp_state__name(state, text));
}

void retransmit__print_json(const struct retransmit_event *event, const char *const *stack,
			    const struct retransmit_origin *origin, FILE *out)
{
	struct json json = JSON_TO(out);

	begin_line(&json, origin);
	write_flow(&json, &event->flow, &event->owner, event->state);
	json__u64(&json, "seq", event->sequence);
	json__string(&json, "kind", retransmit_kind_names[event->kind]);
	json__u64(&json, "segments", event->segments);
	json__u64(&json, "failed", event->failed);
	if (stack) {
		json__begin_array(&json, "stack");
		for (; *stack; stack++)
			json__string(&json, NULL, *stack);
		json__end_array(&json);
	}
	json__end_line(&json);
}

static int compare_flows(const void *left, const void *right)
{
	const struct flow_retransmits *a = left, *b = right;

	return COMPARE(flow__ip_version(&a->flow), flow__ip_version(&b->flow))
		       ?: COMPARE(retransmit_totals__segments(&a->seen.totals),
				  retransmit_totals__segments(&b->seen.totals))
		       ?: memcmp(&a->flow, &b->flow, sizeof(a->flow));
}

void retransmit_summary__sort(struct retransmit_summary *summary)
{
	VEC_SORT(&summary->flows, compare_flows);
}

static void print_row(const char *local, const char *remote,
		      const struct retransmit_flow_value *seen, bool extension, FILE *out)
{
	char id[12], comm[COMM_SIZE];

	fprintf(out, "%-20s <-> %-20s %10llu", local, remote,
		(unsigned long long)retransmit_totals__segments(&seen->totals));
	if (extension)
		fprintf(out, " %14llu %7llu %-7s %s", seen->totals.events, seen->totals.failed,
			owner_id(&seen->owner, id), owner_name(&seen->owner, comm));
	fputc('\n', out);
}

void retransmit_summary__print_text(const struct retransmit_summary *summary,
				    const struct retransmit_style *style, FILE *out)
{
	char local[ENDPOINT_SIZE], remote[ENDPOINT_SIZE];

	fprintf(out, "\n%-25s %-25s %s", "LADDR:LPORT", "RADDR:RPORT", "RETRANSMITS");
	if (style->extension)
		fprintf(out, " %7s %7s %-7s %s", "EVENTS", "FAILED", "PID", "COMM");
	fputc('\n', out);
	VEC_FOR_EACH(&summary->flows, row) {
		print_row(endpoint(&row->flow.local, row->flow.local_port, '#', local),
			  endpoint(&row->flow.remote, row->flow.remote_port, '#', remote),
			  &row->seen, style->extension, out);
	}
	if (summary->lost.events)
		print_row("[lost]", "[lost]",
			  &(struct retransmit_flow_value){ .totals = summary->lost },
			  style->extension, out);
}

static void end_with_totals(struct json *json, const struct retransmit_totals *totals)
{
	json__begin_object(json, "kinds");
	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++)
		json__u64(json, retransmit_kind_names[kind], totals->segments[kind]);
	json__end_object(json);
	json__u64(json, "events", totals->events);
	json__u64(json, "segments", retransmit_totals__segments(totals));
	json__u64(json, "failed", totals->failed);
	json__end_line(json);
}

static const char *commonest_kind(const struct retransmit_totals *totals)
{
	/* A flow with no segments has sent only probes with new data. */
	int best = RETRANSMIT_PROBE;

	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++) {
		if (totals->segments[kind] > totals->segments[best])
			best = kind;
	}
	return retransmit_kind_names[best];
}

void retransmit_summary__print_json(const struct retransmit_summary *summary,
				    const struct retransmit_origin *origin, FILE *out)
{
	struct json json = JSON_TO(out);

	VEC_FOR_EACH(&summary->flows, row) {
		begin_line(&json, origin);
		write_flow(&json, &row->flow, &row->seen.owner, (uint8_t)row->seen.state);
		json__string(&json, "kind", commonest_kind(&row->seen.totals));
		end_with_totals(&json, &row->seen.totals);
	}
	if (summary->lost.events || (origin->start_ns && !summary->flows.count)) {
		begin_line(&json, origin);
		json__u64(&json, "lost", summary->lost.events);
		end_with_totals(&json, &summary->lost);
	}
}

static void add_counter(struct prom *prom, const char *name, const char *help, const char *kind,
			uint64_t count)
{
	struct labels group = { &(struct label){ "kind", kind, false }, kind != NULL };

	prom_metric__add(prom__metric(prom, PROM_COUNTER, name, help), &group, PROM_COUNT(count));
}

void retransmit_summary__add_metrics(const struct retransmit_summary *summary, uint64_t observed_ns,
				     struct prom *prom)
{
	struct retransmit_totals all = summary->recorded;

	/* No label names a flow, so what found no room among the flows still counts in full. */
	retransmit_totals__add(&all, &summary->lost);
	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++)
		add_counter(prom, "tracewell_tcpretrans_segments_total",
			    "TCP segments retransmitted.", retransmit_kind_names[kind],
			    all.segments[kind]);
	add_counter(prom, "tracewell_tcpretrans_failed_segments_total",
		    "Retransmitted segments that never left this host.", NULL, all.failed);
	add_counter(prom, "tracewell_tcpretrans_events_total",
		    "TCP retransmissions, each of one or more segments.", NULL, all.events);
	prom__add_coverage(prom, "tcpretrans", NULL, observed_ns, summary->skipped);
}
