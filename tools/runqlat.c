/* runqlat: how long runnable threads wait for a CPU. */
#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/sched/blame_collector.h"
#include "libtrace/sched/run_queue.h"
#include "libtrace/hist/histograms.h"
#include "libtrace/target/cgroup_names.h"
#include "runqlat.skel.h"
#include "runqlat_blame.skel.h"

static struct session_options session_options = { .output.writers = hist_writers };
static struct hist_options hist_options;
static enum runqlat_grouping grouping;
static bool blame, trace_wakeups;
static struct cgroup_names cgroups;

static const struct cli_option options[] = {
	ARGS_INTERVAL_COUNT(&session_options.schedule),
	CLI_HEADING("A histogram for each"),
	CLI_CHOICE('P', "pids", &grouping, RUNQLAT_BY_PROCESS, "process"),
	CLI_CHOICE('L', "tids", &grouping, RUNQLAT_BY_THREAD, "thread"),
	CLI_CHOICE(0, "pidnss", &grouping, RUNQLAT_BY_PIDNS, "PID namespace"),
	CLI_CHOICE(0, "per-cgroup", &grouping, RUNQLAT_BY_CGROUP, "cgroup"),
	OPT_PER_SERVICE(&session_options.labels),
	CLI_HEADING("Output"),
	CLI_FLAG(0, "blame", &blame, "add who held the CPU meanwhile, and the time throttled"),
	OPT_MILLISECONDS(&hist_options),
	OPTS_HIST(&hist_options, &session_options),
	OPT_LABEL(&session_options.labels),
	OPTS_TARGET(&session_options.targets, 't', 'c'),
	OPTS_SESSION(&session_options),
	CLI_FLAG(0, "trace-wakeups", &trace_wakeups,
		 "use only timestamps, never the scheduler's accounts"),
	{},
};

static void label(uint64_t id, const char *name, struct pool *strings, struct snapshot *snapshot,
		  void *context)
{
	if (grouping == RUNQLAT_BY_CGROUP) {
		OWNED_MEM char *unnamed = mem__printf("[id %" PRIu64 "]", id);

		labels__add(&snapshot->group, strings, "cgroup",
			    cgroup_names__find(&cgroups, id, snapshot->end_ns) ?: unnamed);
	} else if (grouping == RUNQLAT_BY_PIDNS) {
		labels__add_number(&snapshot->group, strings, "pidns", id);
	} else {
		labels__add_number(&snapshot->group, strings,
				   grouping == RUNQLAT_BY_THREAD ? "tid" : "pid", id);
		/* 0 stands for all the tasks outside our PID namespace. */
		snapshot->comm = id ? pool__string(strings, name) : NULL;
	}
}

static int add_plain_parts(struct session *session, struct hist_tool *tool)
{
	struct runqlat_bpf *skel = SESSION_OPEN(session, runqlat_bpf);

	if (!skel)
		return -errno;
	skel->rodata->grouping = grouping;
	run_queue__new(session, RUN_QUEUE_BPF(skel), trace_wakeups);
	histograms__new(session, HIST_BPF(skel), tool, &hist_options);
	return 0;
}

static int add_blaming_parts(struct session *session, struct hist_tool *tool)
{
	struct runqlat_blame_bpf *skel = SESSION_OPEN(session, runqlat_blame_bpf);

	if (!skel)
		return -errno;
	skel->rodata->grouping = grouping;
	run_queue__new(session, RUN_QUEUE_BPF(skel), trace_wakeups);
	tool->has_blame = true;
	tool->prepare = blame_collector__take;
	tool->context =
		blame_collector__new(session, BLAME_BPF(skel), (uint32_t)hist_options.shared_rows);
	if (!tool->context)
		return -errno;
	histograms__new(session, HIST_BPF(skel), tool, &hist_options);
	return 0;
}

static int run(void)
{
	OWNED(session) *session = session__new(&session_options);

	if (!session)
		return -errno;

	bool by_task = grouping == RUNQLAT_BY_PROCESS || grouping == RUNQLAT_BY_THREAD;
	struct hist_tool tool = {
		.name = "runqlat",
		.scale = by_task    ? HIST_MANY_GROUPS
			 : grouping ? HIST_FEW_GROUPS
				    : HIST_ONE_GROUP,
		.label = label,
	};

	if (by_task && outputs__find(session__outputs(session), FORMAT_PROMETHEUS))
		return cli__usage_error(
			"ids change from run to run, so they make bad labels; use --per-service, --per-cgroup or -j");
	if (grouping == RUNQLAT_BY_CGROUP)
		cgroup_names__scan(&cgroups);

	int err = blame ? add_blaming_parts(session, &tool) : add_plain_parts(session, &tool);

	return err ?: session__run(session, "Tracing run queue latency... Hit Ctrl-C to end.");
}

const struct cli runqlat_tool = {
	.question = "How long do threads wait for a CPU?",
	.summary = "Show how long runnable threads wait for a CPU, as a histogram.",
	.examples = "runqlat                        # until Ctrl-C\n"
		    "runqlat -mT 1 10               # ten one-second reports, in ms\n"
		    "runqlat --per-service 5 1      # which container waits\n"
		    "runqlat --blame -p 185 5 1     # who takes its CPU\n"
		    "runqlat -L -p 185              # each thread of one process\n"
		    "runqlat -o runqlat.prom 10 1   # from cron, for node_exporter\n",
	.options = options,
	.run = run,
};
