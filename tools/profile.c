/* profile: where CPU time goes, by sampling stacks on a timer or at another event. */
#include "libtrace/base/clock.h"
#include "libtrace/stacks/sample_tool.h"

#include "profile.skel.h"

static struct sample_tool_options opt = {
	.session.output.formats = STACK_OUTPUT_FORMATS,
	.sampler.cpu = SAMPLER_ALL_CPUS,
};

static const struct cli_option options[] = {
	ARG_DURATION(&opt.session.schedule),
	OPTS_TARGET(&opt.session.targets, 'L', 0),
	CLI_HEADING("Sampling"),
	CLI_RANGE('F', "frequency", "HZ", &opt.sampler.frequency_hz, 1, NSEC_PER_SEC,
		  "samples a second on each CPU (49)", .exclusive = &opt.sampler),
	CLI_RANGE('c', "count", "N", &opt.sampler.period, 1, INT64_MAX,
		  "one sample every N events, or N nanoseconds of CPU time",
		  .exclusive = &opt.sampler),
	CLI_RANGE('C', "cpu", "N", &opt.sampler.cpu, 0, INT32_MAX, "only this CPU"),
	CLI_FLAG('I', "include-idle", &opt.session.targets.include_idle, "keep idle CPUs' samples"),
	CLI_OPTION('e', "event", "NAME", counter__set, opt.events,
		   "sample this event, such as cycles or page-faults:u (cpu-clock)",
		   .exclusive = opt.events),
	CLI_OPTION(0, "ratio", "A/B", counter__set_pair, opt.events,
		   "sample both; size the graph by A, and colour it by A/B",
		   .exclusive = opt.events),
	CLI_OPTION(0, "cpi", NULL, counter__set_pair, opt.events,
		   "the same as --ratio cycles/instructions", .exclusive = opt.events),
	CLI_CHOICE(0, "list-events", &opt.view, VIEW_EVENTS, "list the events that this host has"),
	OPTS_STACK(&opt.stacks),
	CLI_FLAG('A', "address", &opt.stacks.style.addresses, "show addresses in text output"),
	OPTS_STACK_OUTPUT(&opt.session.output),
	CLI_CHOICE(0, "top", &opt.view, VIEW_TOP, "show the hottest functions, live"),
	CLI_CHOICE(0, "heatmap", &opt.view, VIEW_HEATMAP,
		   "with -o FILE.html, add maps of time, to choose a range from"),
	OPTS_SESSION(&opt.session),
	{},
};

static int run(void)
{
	if (opt.view == VIEW_EVENTS)
		return counters__list(stdout);

	OWNED(session) *session = session__new(&opt.session);
	int err = session ? sample_tool__check(&opt, output__format(session__output(session)))
			  : -errno;

	if (err)
		return err;

	struct profile_bpf *skel = SESSION_OPEN(session, profile_bpf);

	return skel ? sample_tool__run(session, skel->obj, &opt) : -errno;
}

const struct cli profile_tool = {
	.summary = "Sample the stacks that are running on the CPUs.",
	.examples = "profile 10                      the whole system, for ten seconds\n"
		    "profile -p 185 -f > out.folded  one process, for a flame graph\n"
		    "profile -F 999 -f -- make       a command and its children\n"
		    "profile --heatmap -o cpu.html   a flame graph of any part of the run\n"
		    "profile -e page-faults --top    who is faulting, live\n",
	.options = options,
	.run = run,
};
