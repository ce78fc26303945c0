/* usecheck: utilization, saturation and errors of each resource. */
#include "bpf/abi/net/retransmit.h"
#include "libtrace/base/clock.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sched/run_queue.h"
#include "libtrace/use/checklist_format.h"
#include "libtrace/use/survey.h"

#include "biolatency.skel.h"
#include "runqlat.skel.h"
#include "tcpretrans.skel.h"
#include "unwanted.skel.h"

static struct session_options session_options = {
	.schedule.duration_ns = 10 * NSEC_PER_SEC,
	.output.writers = checklist_writers,
};
static struct survey_options survey_options;

static const struct cli_option options[] = {
	CLI_POSITIONAL("duration", cli__set_duration, &session_options.schedule.duration_ns,
		       "how long to measure, such as 0.5, 30 or 5m (10)"),
	CLI_HEADING("Also check against its limits"),
	CLI_STRING('c', "cgroup", "PATH", &survey_options.target.cgroup, "this cgroup",
		   .exclusive = &survey_options.target),
	CLI_STRING(0, "container", "NAME|ID", &survey_options.target.container, "this container",
		   .exclusive = &survey_options.target),
	CLI_STRING(0, "pod", "[NAMESPACE/]NAME", &survey_options.target.pod, "this Kubernetes pod",
		   .exclusive = &survey_options.target),
	CLI_STRING(0, "unit", "NAME", &survey_options.target.unit, "this systemd unit",
		   .exclusive = &survey_options.target),
	CLI_HEADING("Output"),
	CLI_FLAG(0, "per-service", &survey_options.per_service,
		 "also a row for each container, else unit, else cgroup"),
	OPT_LABEL(&session_options.labels),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output),
	OPTS_SESSION(&session_options),
	{},
};

/* Why this process cannot trace, or NULL. */
static const char *find_obstacle(void)
{
	if (!privileges__have(CAP_BPF) || !privileges__have(CAP_PERFMON))
		return "needs root";
	return session_options.btf_path || btf_file__kernel_has_own() ? NULL : "no kernel BTF";
}

static int add_traces(struct session *session, struct survey_traces *traces,
		      struct run_queue_edges_bpf *ret_edges)
{
	static const struct retransmit_options every_flow;
	static const struct block_config every_request = {
		.by_disk = true,
		.include_queued = true,
		.include_earlier = true,
		.count_failures = true,
	};

	/* Only the probes need the session to name services, and that takes BPF too. */
	session_options.labels.per_service = survey_options.per_service;

	int err = survey_options.per_service ? session__name_services(session) : 0;

	if (err)
		return err;

	struct runqlat_bpf *cpus = SESSION_OPEN(session, runqlat_bpf);
	struct biolatency_bpf *disks = cpus ? SESSION_OPEN(session, biolatency_bpf) : NULL;
	struct tcpretrans_bpf *tcp = disks ? SESSION_OPEN(session, tcpretrans_bpf) : NULL;
	struct unwanted_bpf *frames = tcp ? SESSION_OPEN(session, unwanted_bpf) : NULL;

	traces->block_layer =
		frames ? block_layer__new(session, BLOCK_BPF(disks), every_request) : NULL;
	if (!traces->block_layer)
		return -errno;
	run_queue__new(session, RUN_QUEUE_BPF(cpus), false);
	*ret_edges = RUN_QUEUE_EDGES_BPF(cpus);
	traces->waits = hist_collector__new(
		session, HIST_BPF(cpus),
		survey_options.per_service ? HIST_FEW_GROUPS : HIST_ONE_GROUP, 0);
	traces->requests = hist_collector__new(session, HIST_BPF(disks), HIST_FEW_GROUPS, 0);
	traces->unwanted = UNWANTED_FRAMES_BPF(frames);
	traces->retransmits = retransmits__new(session, RETRANSMITS_BPF(tcp), &every_flow);
	return traces->retransmits ? 0 : -errno;
}

/* Traces unless there is an obstacle. Returns what run() should. */
static int check(const char *obstacle, bool *ret_probes_failed)
{
	session_options.labels.per_service = false;

	OWNED(session) *session = session__new(&session_options);
	struct survey_traces traces = { .obstacle = obstacle };
	struct run_queue_edges_bpf edges = {};

	if (!session)
		return -errno;

	int err = obstacle ? 0 : add_traces(session, &traces, &edges);
	struct survey *survey = err ? NULL : survey__new(session, &traces, &survey_options);

	if (!err && !survey)
		return -errno;
	/* Made last, it stops first: a thread that exits meanwhile takes its wait with it. */
	if (survey && !obstacle)
		run_queue__cut_at_edges(session, edges);
	err = err ?: session__run(session, NULL);
	*ret_probes_failed = !obstacle && !(survey && survey__has_begun(survey));
	return err;
}

static int run(void)
{
	bool probes_failed = false;
	int result = check(session_options.check ? NULL : find_obstacle(), &probes_failed);

	/* The kernel's counters still tell most of it. */
	return probes_failed && !session_options.check ? check("tracing failed", &probes_failed)
						       : result;
}

const struct cli usecheck_tool = {
	.question = "Which resource is busy, queueing or failing?",
	.summary = "Check each resource's utilization, saturation and errors.",
	.examples = "usecheck                       # ten seconds, one screen\n"
		    "usecheck -c /system.slice 5    # also one cgroup's limits\n"
		    "usecheck --unit postgresql     # the same, by name\n"
		    "usecheck -j 2                  # a JSON object for each resource\n"
		    "usecheck -o use.prom           # from cron, for node_exporter\n",
	.options = options,
	.run = run,
};
