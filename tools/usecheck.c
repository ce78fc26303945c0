/* usecheck: utilization, saturation and errors of each resource. */
#include "bpf/abi/block/biolatency.h"
#include "bpf/abi/net/retransmit.h"
#include "bpf/abi/sched/runqlat.h"
#include "bpf/abi/use/unwanted.h"
#include "libtrace/base/clock.h"
#include "libtrace/hist/hist_collector.h"
#include "libtrace/use/use_report.h"

#include "biolatency.skel.h"
#include "runqlat.skel.h"
#include "tcpretrans.skel.h"
#include "unwanted.skel.h"

static struct session_options session_options = {
	.schedule.duration_ns = 10 * NSEC_PER_SEC,
	.output.formats = FORMAT_BIT(FORMAT_JSON) | FORMAT_BIT(FORMAT_PROMETHEUS),
};
static const char *cgroup;

static const struct cli_option options[] = {
	CLI_POSITIONAL("duration", cli__set_duration, &session_options.schedule.duration_ns,
		       "how long to measure, such as 0.5, 30 or 5m (10)"),
	CLI_STRING('c', "cgroup", "PATH", &cgroup, "also check this cgroup against its limits"),
	CLI_HEADING("Output"),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output, "text, json or prometheus"),
	OPTS_SESSION(&session_options),
	{},
};

static int run_traced(void)
{
	OWNED(session) *session = session__new(&session_options);
	struct runqlat_bpf *run_queue = session ? SESSION_OPEN(session, runqlat_bpf) : NULL;
	struct biolatency_bpf *disks = run_queue ? SESSION_OPEN(session, biolatency_bpf) : NULL;
	struct tcpretrans_bpf *tcp = disks ? SESSION_OPEN(session, tcpretrans_bpf) : NULL;
	struct unwanted_bpf *frames = tcp ? SESSION_OPEN(session, unwanted_bpf) : NULL;

	if (!frames)
		return -errno;
	return use_report__run_traced(session, cgroup,
				      &(struct use_probes){ run_queue->obj, disks->obj, tcp->obj,
							    frames->obj, HIST_BPF(run_queue),
							    HIST_BPF(disks) });
}

static int run(void)
{
	const char *obstacle =
		session_options.check ? NULL : use_report__obstacle(&session_options);
	int result = obstacle ? USE_PROBES_FAILED : run_traced();

	if (result != USE_PROBES_FAILED)
		return result;

	OWNED(session) *session = session__new(&session_options);

	return session ? use_report__run_untraced(session, cgroup, obstacle ?: "tracing failed")
		       : -errno;
}

const struct cli usecheck_tool = {
	.summary = "Check each resource's utilization, saturation and errors.",
	.examples = "usecheck                       # ten seconds, one screen\n"
		    "usecheck -c /system.slice 5    # also one cgroup's limits\n"
		    "usecheck -j 2                  # a JSON object for each resource\n"
		    "usecheck -o use.prom           # from cron, for node_exporter\n",
	.options = options,
	.run = run,
};
