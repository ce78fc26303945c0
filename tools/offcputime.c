/* offcputime: time spent off the CPU, summed by the stack that waited. */
#include "libtrace/base/mem.h"
#include "libtrace/stacks/sampler.h"
#include "libtrace/sched/waits.h"

#include "offcputime.skel.h"

static struct wait_tool_options opt = { WAIT_TOOL_DEFAULTS };
static bool wall;
static const struct sampler_options wall_sampling = { .frequency_hz = 499,
						      .cpu = SAMPLER_ALL_CPUS };

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(&opt,
		       CLI_FLAG(0, "wall", &wall,
				"add sampled on-CPU time, which makes it wall-clock time"), ),
	{},
};

static int run(void)
{
	OWNED(session) *session = waits__new_session(&opt);
	struct offcputime_bpf *skel = session ? SESSION_OPEN(session, offcputime_bpf) : NULL;

	if (!skel)
		return -errno;
	skel->rodata->sample_period_ns = sampler_options__period_ns(&wall_sampling);
	bpf_program__set_autoload(skel->progs.on_sample, wall);

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	struct stack_profile kind = { .layout = STACK_LAYOUT_WAITS,
				      .unit = STACK_UNIT_NS,
				      .event = wall ? STACK_EVENT_WALL : NULL };
	OWNED_MEM char *who = targets__describe(&opt.session.targets, IDS_PLAIN);
	char end[48];
	OWNED_MEM char *banner = mem__printf("Tracing %s time (us) of %s by %s stack%s",
					     wall ? "wall-clock" : "off-CPU", who,
					     stack_options__describe(&opt.stacks),
					     schedule__describe(&opt.session.schedule, end));

	waits__new(capture, BLOCKED_WAITS_BPF(skel), &opt.waits);
	if (wall)
		sampler__new(session, skel->progs.on_sample, &wall_sampling);
	return stack_report__new(capture, kind) ? session__run(session, banner) : -errno;
}

const struct cli offcputime_tool = {
	.question = "Where do threads block, and for how long?",
	.summary = "Sum the time that threads spend off the CPU, by the stack that waited.",
	.examples = "offcputime -p 185 -f > out.folded  one process, for a flame graph\n"
		    "offcputime --state D 10            uninterruptible waits, for ten seconds\n"
		    "offcputime -m 1000 -- ./job        a command's waits of 1 ms or more\n",
	.options = options,
	.run = run,
};
