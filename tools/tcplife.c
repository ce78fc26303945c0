/* tcplife: a line for each TCP connection that ends. */
#include "libtrace/events/call_cells.h"
#include "libtrace/net/flow.h"
#include "libtrace/net/tcp_lives.h"
#include "libtrace/stacks/event_stacks.h"

#include "tcplife.skel.h"
#include "tcplife_stacks.skel.h"

static struct {
	struct session_options session;
	struct flow_options flows;
	bool time, timestamp, wide, csv, extension;
} opt = { .session.output.writers = event_writers };
static struct tcplife_config config;
static struct event_stacks stacks;

static const struct cli_option options[] = {
	ARG_DURATION(&opt.session.schedule),
	CLI_HEADING("Output"),
	CLI_FLAG('e', "extension", &opt.extension,
		 "add connect time, round trip, retransmits and how it ended"),
	CLI_FLAG('T', "time", &opt.time, "add the time of day"),
	CLI_FLAG('t', "timestamp", &opt.timestamp, "add the seconds since the first line"),
	CLI_FLAG('w', "wide", &opt.wide, "wide columns, for IPv6"),
	CLI_FLAG('s', "csv", &opt.csv, "separate the columns with commas"),
	OPTS_STACKS_OF_EVENTS(&stacks, "add the stack that connected, or else that closed it"),
	OPT_JSON(&opt.session.output),
	OPTS_OUTPUT(&opt.session.output),
	OPTS_LABELS(&opt.session.labels),
	OPTS_FLOW(&opt.flows),
	CLI_OPTION('L', "localport", "PORT,...", flow__set_ports, &config.local,
		   "only these local ports"),
	CLI_OPTION('D', "remoteport", "PORT,...", flow__set_ports, &config.remote,
		   "only these remote ports"),
	OPTS_TARGET_WITH(&opt.session.targets, 0,
			 CLI_REFUSED("tid", "TID", "a socket belongs to a process, so use -p")),
	OPTS_SESSION(&opt.session),
	{},
};

#define LIFE(...) COLUMN(struct tcp_life, __VA_ARGS__)

static int trace(struct session *session, struct tcp_lives_bpf bpf)
{
	static const char *const roles[] = { "client", "server" };
	int name = opt.wide ? 16 : 10, address = opt.wide ? -26 : -15, total = opt.wide ? 6 : 5;
	const struct column columns[] = {
		COLUMN_OF_ROW("TIME", -8, NULL, cell__time_of_day, .when = &opt.time),
		LIFE(head.time_ns, "TIME(s)", -9, NULL, cell__elapsed, .decimals = 6,
		     .when = &opt.timestamp),
		COLUMN_PID("PID"),
		COLUMN_TID(NULL),
		LIFE(head.comm, "COMM", -name, "comm", cell__text, .decimals = name),
		LIFE(flow, opt.wide || opt.csv ? "IP" : NULL, -2, "ip", cell__flow),
		LIFE(flow.local, "LADDR", address, NULL, cell__ip_address),
		LIFE(flow.local_port, "LPORT", -5, NULL, cell__unsigned),
		LIFE(flow.remote, "RADDR", address, NULL, cell__ip_address),
		LIFE(flow.remote_port, "RPORT", -5, NULL, cell__unsigned),
		LIFE(is_accepted, NULL, 0, "tcp_role", cell__word, .words = roles),
		LIFE(sent_bytes, "TX_KB", total, NULL, cell__kilobytes),
		LIFE(received_bytes, "RX_KB", total, NULL, cell__kilobytes),
		LIFE(sent_bytes, NULL, 0, "tx_bytes", cell__unsigned),
		LIFE(received_bytes, NULL, 0, "rx_bytes", cell__unsigned),
		LIFE(duration_ns, "MS", -9, "duration_ns", cell__known_milliseconds, .decimals = 2),
		LIFE(connect_ns, opt.extension ? "CONN_MS" : NULL, 8, "connect_ns",
		     cell__known_milliseconds, .decimals = 2),
		LIFE(round_trip_ns, opt.extension ? "RTT_MS" : NULL, 7, "rtt_ns",
		     cell__known_milliseconds, .decimals = 2),
		LIFE(retransmits, opt.extension ? "RETRANS" : NULL, 7, "retransmits",
		     cell__unsigned),
		COLUMN_OF_ROW(opt.extension ? "END" : NULL, 0, "ending", cell__tcp_ending),
		LIFE(result, NULL, 0, "error", cell__call_error),
		COLUMN_STACK(struct tcp_life, "stack", &stacks),
		{},
	};

	*bpf.config = config;
	tcp_lives__new(session, bpf,
		       &(struct events_plan){ .columns = columns,
					      .remedy = "narrow them with -p or --port",
					      .is_csv = opt.csv,
					      .counts_unpaired = true,
					      .tells_of_skips = true,
					      .leaves_summary = stacks.are_wanted });
	return session__run(session, NULL);
}

static int run(void)
{
	if (opt.csv && event_stacks__choose(&stacks))
		return cli__usage_error("a line of --csv has no room for a stack; use -j");

	int err =
		flow_options__check(&opt.flows) ?: flow_options__resolve(&opt.flows, &config.flows);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return WITH_EVENT_SKELETON(session, tcplife, &stacks, trace(session, TCP_LIVES_BPF(skel)));
}

const struct cli tcplife_tool = {
	.question = "Who makes TCP connections, and how do they end?",
	.summary = "Show TCP connections as they end, with their owner, size and lifetime.",
	.examples = "tcplife                        every connection\n"
		    "tcplife -e -D 5432             to one service, with timings and how they end\n"
		    "tcplife -sT -L 80,443          from clients, as CSV\n"
		    "tcplife --stacks -p 185        which code connects\n",
	.options = options,
	.run = run,
};
