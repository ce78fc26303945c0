/* offcputime: time spent off the CPU, summed by the stack that waited. */
#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/cli/threshold.h"
#include "libtrace/sched/slow_waits.h"
#include "libtrace/stacks/sampler.h"
#include "libtrace/tasks/go_hint.h"

#include "offcputime.skel.h"

static struct wait_tool_options opt = { WAIT_TOOL_DEFAULTS };
static bool wall;
static struct threshold slower;
static const struct sampler_options wall_sampling = { .frequency_hz = 499,
						      .cpu = SAMPLER_ALL_CPUS };

static const struct cli_option options[] = {
	OPTS_WAIT_TOOL(
		&opt, OPT_IGNORE_IDLE(&opt.stacks.style.filter),
		OPT_SLOWER(&slower, "a line and a stack for each wait this long, and no sums",
			   .exclusive = &wall),
		CLI_FLAG(0, "wall", &wall,
			 "add sampled on-CPU time, which makes it wall-clock time",
			 .exclusive = &wall),
		CLI_FLAG(0, "heatmap", &opt.waits.tags_time,
			 "with --wall -o FILE.html, add maps of time, to choose a range from"), ),
	{},
};

static const char *const state_names[] = {
	[0] = "other", [WAIT_STATE_R] = "R", [WAIT_STATE_S] = "S", [WAIT_STATE_D] = "D"
};

static const struct column slow_columns[] = {
	COLUMN_OF_ROW("TIME", -15, NULL, cell__time_of_day, .decimals = 6),
	COLUMN_PID("PID"),
	COLUMN_TID("TID"),
	COLUMN_COMM("COMM"),
	COLUMN(struct slow_wait, state_letter, "STATE", -5, "state", cell__word,
	       .words = state_names),
	COLUMN_OF_ROW("LAT(ms)", 11, "duration_ns", cell__wait_length),
	COLUMN(struct slow_wait_row, stack, NULL, 0, "stack", cell__event_stack),
	{},
};

static int check_options(void)
{
	bool has_interval = opt.session.schedule.interval_ns;
	enum format format = opt.session.output.format;

	if (opt.waits.tags_time && !wall)
		return cli__usage_error("--heatmap shows when threads ran; add --wall");
	if (opt.waits.tags_time && has_interval)
		return cli__usage_error("--heatmap keeps its own time; leave out -i");
	if (slower.is_given && has_interval)
		return cli__usage_error("--slower prints waits as they end; leave out -i");
	if (slower.is_given && stack_style__has_view(&opt.stacks.style))
		return cli__usage_error(
			"--slower prints every long wait; to choose among their sums, use -m");
	if (slower.is_given && format && format != FORMAT_TEXT && format != FORMAT_JSON)
		return cli__usage_error(
			"--slower writes text or JSON; for sums of long waits, use -m");
	if (slower.is_given && slower.ns / NSEC_PER_USEC > (uint64_t)opt.waits.max_us)
		return cli__usage_error("--slower exceeds -M, so no wait could pass; lower it");
	return 0;
}

static char *make_banner(void)
{
	OWNED_MEM char *who = targets__describe(&opt.session.targets, IDS_PLAIN);
	char text[48];
	const char *end = schedule__describe(&opt.session.schedule, text);

	if (slower.is_given)
		return mem__printf("Tracing waits of %g ms or more in %s%s",
				   (double)slower.ns / NSEC_PER_MSEC, who, end);
	return mem__printf("Tracing %s time (us) of %s by %s stack%s",
			   wall ? "wall-clock" : "off-CPU", who,
			   stack_options__describe(&opt.stacks), end);
}

static int trace(struct session *session)
{
	struct offcputime_bpf *skel = SESSION_OPEN(session, offcputime_bpf);

	if (!skel)
		return -errno;
	skel->rodata->sample_period_ns = sampler_options__period_ns(&wall_sampling);
	bpf_program__set_autoload(skel->progs.on_sample, wall);
	go_hint__new(session);

	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	struct waits *waits = waits__new(capture, BLOCKED_WAITS_BPF(skel), &opt.waits);
	struct stack_profile kind = {
		.layout = STACK_LAYOUT_WAITS,
		.unit = STACK_UNIT_NS,
		.event = wall ? STACK_EVENT_WALL : NULL,
		.tag_use = opt.waits.tags_time ? STACK_TAG_TIME : STACK_TAG_IGNORED,
	};
	OWNED_MEM char *banner = make_banner();

	if (slower.is_given) {
		slow_waits__new(capture, waits, SLOW_WAITS_BPF(skel), slow_columns, banner);
		return session__run(session, NULL);
	}
	bpf_map__set_max_entries(skel->maps.events, sysconf(_SC_PAGESIZE)); /* unused */
	if (wall)
		sampler__new(session, skel->progs.on_sample, &wall_sampling);
	return stack_report__new(capture, kind) ? session__run(session, banner) : -errno;
}

static int run(void)
{
	int err = check_options();

	if (err)
		return err;
	if (slower.is_given) {
		opt.session.output.writers = event_writers;
		opt.waits.min_us = MAX(opt.waits.min_us, (int64_t)(slower.ns / NSEC_PER_USEC));
	}

	OWNED(session) *session = waits__new_session(&opt);

	if (!session)
		return -errno;
	if (opt.waits.tags_time && !outputs__find(session__outputs(session), FORMAT_HTML))
		return cli__usage_error("--heatmap needs -o FILE.html");
	return trace(session);
}

const struct cli offcputime_tool = {
	.question = "Where do threads block, and for how long?",
	.summary = "Sum the time that threads spend off the CPU, by the stack that waited.",
	.examples = "offcputime -p 185 -f > out.folded  one process, for a flame graph\n"
		    "offcputime --state D 10            uninterruptible waits, for ten seconds\n"
		    "offcputime -m 1000 -- ./job        a command's waits of 1 ms or more\n"
		    "offcputime --slower 100 -p 185     each long wait, with its time and stack\n",
	.options = options,
	.run = run,
};
