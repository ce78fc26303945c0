/* tcpretrans: TCP retransmissions, with the process that owns each socket. */
#include "libtrace/net/retransmit_report.h"
#include "tcpretrans.skel.h"

static struct session_options session_options = {
	.output.formats = FORMAT_BIT(FORMAT_JSON) | FORMAT_BIT(FORMAT_PROMETHEUS),
};
static struct retransmit_report_options options;

static const struct cli_option rows[] = {
	ARG_DURATION(&session_options.schedule),
	CLI_HEADING("Output"),
	CLI_FLAG('c', "count", &options.count, "segments by flow at the end, in place of events"),
	CLI_FLAG('l', "lossprobe", &options.style.mark_probes,
		 "mark tail loss probes L>, and add those with new data"),
	CLI_FLAG('s', "sequence", &options.style.sequence, "add the sequence number"),
	CLI_FLAG('e', "extension", &options.style.extension,
		 "add the segment count, the kind and the owner's name"),
	CLI_FLAG(0, "stacks", &options.collect.stacks, "add the kernel stack"),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output, "text, json or prometheus (which implies -c)"),
	CLI_RANGE(0, "hash-storage-size", "N", &options.collect.max_flows, 1, 1 << 22,
		  "flows that -c can hold (16384)"),
	OPTS_FLOW(&options.collect.flows),
	OPTS_TARGET_WITH(&session_options.targets, 0,
			 CLI_REFUSED("tid", "TID", "a socket belongs to a process, so use -p")),
	OPTS_SESSION(&session_options),
	{},
};

static int run(void)
{
	int err = flow_options__check(&options.collect.flows);

	if (err)
		return err;
	options.collect.new_data_probes = options.style.mark_probes;

	OWNED(session) *session = session__new(&session_options);
	struct tcpretrans_bpf *skel = session ? SESSION_OPEN(session, tcpretrans_bpf) : NULL;

	return skel ? retransmit_report__run(session, skel->obj, &options) : -errno;
}

const struct cli tcpretrans_tool = {
	.summary = "Show TCP retransmissions, with the process that owns each socket.",
	.examples = "tcpretrans                        a line for each retransmission\n"
		    "tcpretrans -c 30                  segments by flow, over 30 seconds\n"
		    "tcpretrans -e --port 5432         one service, with kinds and names\n"
		    "tcpretrans -j --addr 10.0.0.0/8   one network, as JSON Lines\n"
		    "tcpretrans -c -o tcp.prom 55      add to a node_exporter textfile\n",
	.options = rows,
	.run = run,
};
