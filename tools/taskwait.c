/* taskwait: where goroutines and asyncio tasks wait. */
#include "libtrace/base/mem.h"
#include "libtrace/stacks/report.h"
#include "libtrace/tasks/task_sampler.h"

#include "taskwait.skel.h"

static struct session_options session_options = { .output.writers = stack_writers };
static struct task_sampler_options opt;

static const struct cli_option options[] = {
	ARG_DURATION(&session_options.schedule),
	OPTS_TARGET_WITH(&session_options.targets, 0,
			 CLI_OPTION('t', "tid", "TID,...", targets__set_ids,
				    &session_options.targets.tids, "only these threads' processes",
				    .exclusive = &session_options.targets)),
	CLI_HEADING("Sampling"),
	CLI_RANGE('F', "frequency", "HZ", &opt.frequency_hz, 1, 10000,
		  "samples a second (99, or as many as 3% of a CPU allows)"),
	CLI_FLAG(0, "runtime", &opt.tasks.shows_runtime,
		 "include Go's own goroutines, such as the collector's"),
	CLI_HEADING("Stacks"),
	CLI_FLAG('a', "annotations", &opt.style.annotations, "mark folded frames: _[i] inlined"),
	CLI_FLAG(0, "lines", &opt.tasks.wants_lines, "show source files and lines"),
	OPTS_STACK_VIEW(&opt.style),
	OPT_IGNORE_IDLE(&opt.style.filter),
	OPTS_STACK_OUTPUT(&session_options),
	OPT_STACK_INTERVAL(&session_options.schedule),
	OPTS_SESSION(&session_options),
	{},
};

static int run(void)
{
	OWNED(session) *session = session__new(&session_options);
	int err =
		session ? stack_output__check_style(session__outputs(session), &opt.style) : -errno;

	if (!err && session_options.schedule.interval_ns)
		err = stack_output__check_intervals(session__outputs(session), false);
	if (err)
		return err;

	struct taskwait_bpf *skel = SESSION_OPEN(session, taskwait_bpf);

	if (!skel)
		return -errno;

	OWNED_MEM char *who = targets__describe(&session_options.targets, IDS_PLAIN);
	char end[48];
	OWNED_MEM char *banner =
		mem__printf("Sampling the waits (us) of goroutines and tasks in %s%s", who,
			    schedule__describe(&session_options.schedule, end));

	task_sampler__new(session, ITERATOR_BPF(skel, list_threads), &opt);
	return session__run(session, banner);
}

const struct cli taskwait_tool = {
	.question = "Where do goroutines and asyncio tasks wait, and for what?",
	.summary = "Sum the time that goroutines and asyncio tasks wait, by stack and reason.",
	.examples = "taskwait -p 185 10                   one process, for ten seconds\n"
		    "taskwait -p 185 --lines 1            with the line of each wait\n"
		    "taskwait --unit api -o waits.html 30 a service, as a flame graph\n"
		    "taskwait -f -- ./job                 a command and its children\n",
	.options = options,
	.run = run,
};
