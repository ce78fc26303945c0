/* profile: where CPU time goes, by sampling stacks on a timer or at another event. */
#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/stacks/sampler.h"
#include "libtrace/stacks/top_view.h"

#include "profile.skel.h"

/* Two samples in each cell of the map, where the usual rate would leave some empty. */
#define HEATMAP_HZ 99

enum view {
	VIEW_STACKS,
	VIEW_TOP,
	VIEW_HEATMAP,
	VIEW_EVENTS,
};

static struct {
	struct session_options session;
	struct stack_options stacks;
	struct sampler_options sampler;
	struct counter events[2]; /* the second divides the first */
	enum view view;
} opt = {
	.session.output.writers = stack_writers,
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
	OPTS_STACK_VIEW(&opt.stacks.style),
	OPTS_STACK_OUTPUT(&opt.session),
	OPT_STACK_INTERVAL(&opt.session.schedule),
	CLI_CHOICE(0, "top", &opt.view, VIEW_TOP, "show the hottest functions, live"),
	CLI_CHOICE(0, "heatmap", &opt.view, VIEW_HEATMAP,
		   "with -o FILE.html, add maps of time, to choose a range from"),
	OPTS_SESSION(&opt.session),
	{},
};

static bool has_ratio(void)
{
	return opt.events[1].name[0];
}

static int check_view(const struct outputs *outputs)
{
	if (has_ratio() && opt.view != VIEW_STACKS)
		return cli__usage_error("a ratio cannot be shown with --top or --heatmap; use -e");
	VEC_FOR_EACH(&outputs->all, output) {
		if (has_ratio() && !stack_format__of(*output)->is_document)
			return cli__usage_error(
				"a ratio needs -o FILE.html, FILE.svg or FILE.pb.gz");
	}
	if (opt.view == VIEW_HEATMAP && !outputs__find(outputs, FORMAT_HTML))
		return cli__usage_error("--heatmap needs -o FILE.html");
	if (opt.view == VIEW_TOP && stack_style__has_view(&opt.stacks.style))
		return cli__usage_error(
			"--top adds up all stacks; to choose among them, use --brief in its place");
	if (opt.view == VIEW_TOP && opt.session.labels.per_service &&
	    !opt.session.output.paths.words.count)
		return cli__usage_error("--top adds up all services; name one, as with --unit");
	if (!opt.session.schedule.interval_ns)
		return 0;
	if (opt.view != VIEW_STACKS)
		return cli__usage_error("%s keeps its own time; leave out -i",
					opt.view == VIEW_TOP ? "--top" : "--heatmap");
	return stack_output__check_intervals(outputs, false);
}

static struct sampler_options sampling_of(const struct counter *event)
{
	struct sampler_options sampling = opt.sampler;

	sampling.counter = *event;
	sampling = sampler_options__settle(&sampling);
	if (opt.view == VIEW_HEATMAP && sampling.frequency_hz && !opt.sampler.frequency_hz)
		sampling.frequency_hz = HEATMAP_HZ;
	return sampling;
}

static struct stack_profile describe(const struct sampler_options *sampling)
{
	bool is_time = counter__is_clock(&sampling->counter) && !has_ratio();

	return (struct stack_profile){
		.layout = STACK_LAYOUT_SAMPLES,
		.unit = is_time ? STACK_UNIT_SAMPLES : STACK_UNIT_EVENTS,
		.event = sampling->counter.name,
		.divisor_event = opt.events[1].name,
		.period_ns = is_time ? sampler_options__period_ns(sampling) : 0,
		.tag_use = has_ratio()		      ? STACK_TAG_EVENT
			   : opt.view == VIEW_HEATMAP ? STACK_TAG_TIME
						      : STACK_TAG_IGNORED,
	};
}

static char *make_banner(const struct sampler_options *sampler)
{
	OWNED_MEM char *who = targets__describe(&opt.session.targets, IDS_BRACKETED);
	OWNED_MEM char *rate = sampler->period
				       ? mem__printf("every %" PRId64 " events", sampler->period)
				       : mem__printf("%" PRId64 " Hertz", sampler->frequency_hz);
	OWNED_MEM char *cpu = mem__printf(" on CPU#%" PRId64, sampler->cpu);
	char end[48];

	return mem__printf("Sampling %s%sat %s of %s by %s stack%s%s", opt.events->name,
			   opt.events->name[0] ? " " : "", rate, who,
			   stack_options__describe(&opt.stacks),
			   sampler->cpu == SAMPLER_ALL_CPUS ? "" : cpu,
			   schedule__describe(&opt.session.schedule, end));
}

static int sample(struct session *session)
{
	struct profile_bpf *skel = SESSION_OPEN(session, profile_bpf);

	if (!skel)
		return -errno;

	struct sampler_options first = sampling_of(&opt.events[0]);
	struct sampler_options second = sampling_of(&opt.events[1]);
	struct stack_profile kind = describe(&first);
	struct stack_capture *capture = stack_capture__new(session, STACKS_BPF(skel), &opt.stacks);
	OWNED_MEM char *banner = make_banner(&first);

	skel->rodata->counts_events = kind.unit == STACK_UNIT_EVENTS;
	skel->rodata->tags_time = kind.tag_use == STACK_TAG_TIME;
	bpf_program__set_autoload(skel->progs.on_divisor, has_ratio());
	sampler__new(session, skel->progs.on_sample, &first);
	if (has_ratio())
		sampler__new(session, skel->progs.on_divisor, &second);

	struct stack_report *report = stack_report__new(capture, kind);

	if (!report)
		return -errno;
	return opt.view == VIEW_TOP ? top_view__run(report, banner) : session__run(session, banner);
}

static int run(void)
{
	if (opt.view == VIEW_EVENTS)
		return counters__list(stdout);

	OWNED(session) *session = session__new(&opt.session);

	return session ? check_view(session__outputs(session)) ?: sample(session) : -errno;
}

const struct cli profile_tool = {
	.question = "Where does CPU time go?",
	.summary = "Sample the stacks that are running on the CPUs.",
	.examples =
		"profile 10                      the whole system, for ten seconds\n"
		"profile -p 185 -f > out.folded  one process, for a flame graph\n"
		"profile -F 999 -f -- make       a command and its children\n"
		"profile --heatmap -o cpu.html   a flame graph of any part of the run\n"
		"profile -e page-faults --top    who is faulting, live\n"
		"profile --per-service -i 60 -o 'cpu-{time}.pb.gz' --keep 1440   the last day\n",
	.options = options,
	.run = run,
};
