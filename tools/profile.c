/* profile: where CPU time goes, by sampling stacks on a timer. */
#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/sampler.h"
#include "libtrace/report/stack_report.h"

#include "profile.skel.h"

static struct {
	struct session_options session;
	struct stack_options stacks;
	struct sampler_options sampler;
} opt = {
	.session.output.formats = STACK_OUTPUT_FORMATS,
	.sampler = { .frequency_hz = 49, .cpu = SAMPLER_ALL_CPUS },
};

static const struct cli_option options[] = {
	ARG_DURATION(&opt.session.schedule),
	OPTS_TARGET(&opt.session.targets, 'L', 0),
	CLI_HEADING("Sampling"),
	CLI_RANGE('F', "frequency", "HZ", &opt.sampler.frequency_hz, 1, NSEC_PER_SEC,
		  "samples a second on each CPU (49)", .exclusive = &opt.sampler),
	CLI_RANGE('c', "count", "N", &opt.sampler.period, 1, INT64_MAX,
		  "one sample every N nanoseconds of CPU time", .exclusive = &opt.sampler),
	CLI_RANGE('C', "cpu", "N", &opt.sampler.cpu, 0, INT32_MAX, "only this CPU"),
	CLI_FLAG('I', "include-idle", &opt.session.targets.include_idle, "keep idle CPUs' samples"),
	OPTS_STACK(&opt.stacks),
	CLI_FLAG('A', "address", &opt.stacks.style.addresses, "show addresses in text output"),
	OPTS_STACK_OUTPUT(&opt.session.output),
	OPTS_SESSION(&opt.session),
	{},
};

static const struct cli cli = {
	.summary = "Sample the stacks that are running on the CPUs.",
	.examples = "profile 10                      the whole system, for ten seconds\n"
		    "profile -p 185 -f > out.folded  one process, for a flame graph\n"
		    "profile -F 999 -f -- make       a command and its children\n",
	.options = options,
};

static char *make_banner(void)
{
	const struct sampler_options *sampler = &opt.sampler;
	OWNED_MEM char *who = targets__describe(&opt.session.targets, IDS_BRACKETED);
	OWNED_MEM char *rate = sampler->period
				       ? mem__printf("every %" PRId64 " events", sampler->period)
				       : mem__printf("%" PRId64 " Hertz", sampler->frequency_hz);
	OWNED_MEM char *cpu = mem__printf(" on CPU#%" PRId64, sampler->cpu);
	char end[48];

	return mem__printf("Sampling at %s of %s by %s stack%s%s", rate, who,
			   stack_options__describe(&opt.stacks),
			   sampler->cpu == SAMPLER_ALL_CPUS ? "" : cpu,
			   schedule__describe(&opt.session.schedule, end));
}

static int run(void)
{
	OWNED(session) *session = session__new(&opt.session);
	struct profile_bpf *skel = session ? SESSION_OPEN(session, profile_bpf) : NULL;

	if (!skel)
		return -errno;

	OWNED(stack_capture) *capture = stack_capture__new(session, skel->obj, &opt.stacks);
	OWNED(sampler) *sampler = sampler__new(session, skel->progs.on_sample, &opt.sampler);
	OWNED_MEM char *banner = make_banner();
	struct stack_profile kind = {
		.layout = STACK_LAYOUT_SAMPLES,
		.unit = STACK_UNIT_SAMPLES,
		.event = "cpu-clock",
		.period_ns = sampler_options__period_ns(&opt.sampler),
	};

	return stack_report__run(capture, kind, banner);
}

int main(int argc, char **argv)
{
	return cli__main(&cli, argc, argv, run);
}
