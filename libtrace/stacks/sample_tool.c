#include "libtrace/stacks/sample_tool.h"

#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/kern/object.h"
#include "libtrace/stacks/top_view.h"

/* Two samples in each cell of the map, where the usual rate would leave some empty. */
#define HEATMAP_HZ 99

static char *make_banner(const struct sample_tool_options *options,
			 const struct sampler_options *sampler)
{
	OWNED_MEM char *who = targets__describe(&options->session.targets, IDS_BRACKETED);
	OWNED_MEM char *rate = sampler->period
				       ? mem__printf("every %" PRId64 " events", sampler->period)
				       : mem__printf("%" PRId64 " Hertz", sampler->frequency_hz);
	OWNED_MEM char *cpu = mem__printf(" on CPU#%" PRId64, sampler->cpu);
	char end[48];

	return mem__printf("Sampling %s%sat %s of %s by %s stack%s%s", options->events->name,
			   options->events->name[0] ? " " : "", rate, who,
			   stack_options__describe(&options->stacks),
			   sampler->cpu == SAMPLER_ALL_CPUS ? "" : cpu,
			   schedule__describe(&options->session.schedule, end));
}

static bool has_ratio(const struct sample_tool_options *options)
{
	return options->events[1].name[0];
}

int sample_tool__check(const struct sample_tool_options *options, enum format format)
{
	if (has_ratio(options) && options->view != VIEW_STACKS)
		return cli__usage_error("a ratio cannot be shown with --top or --heatmap; use -e");
	if (has_ratio(options) && format != FORMAT_HTML && format != FORMAT_SVG &&
	    format != FORMAT_PPROF)
		return cli__usage_error("a ratio needs -o FILE.html, FILE.svg or FILE.pb.gz");
	if (options->view == VIEW_HEATMAP && format != FORMAT_HTML)
		return cli__usage_error("--heatmap needs -o FILE.html");
	return 0;
}

static struct sampler_options sampling_of(const struct sample_tool_options *options,
					  const struct counter *event)
{
	struct sampler_options sampling = options->sampler;

	sampling.counter = *event;
	sampling = sampler_options__settle(&sampling);
	if (options->view == VIEW_HEATMAP && sampling.frequency_hz &&
	    !options->sampler.frequency_hz)
		sampling.frequency_hz = HEATMAP_HZ;
	return sampling;
}

static struct stack_profile describe(const struct sample_tool_options *options,
				     const struct sampler_options *sampling)
{
	bool is_time = counter__is_clock(&sampling->counter) && !has_ratio(options);

	return (struct stack_profile){
		.layout = STACK_LAYOUT_SAMPLES,
		.unit = is_time ? STACK_UNIT_SAMPLES : STACK_UNIT_EVENTS,
		.event = sampling->counter.name,
		.divisor_event = options->events[1].name,
		.period_ns = is_time ? sampler_options__period_ns(sampling) : 0,
		.tag_use = has_ratio(options)		   ? STACK_TAG_EVENT
			   : options->view == VIEW_HEATMAP ? STACK_TAG_TIME
							   : STACK_TAG_IGNORED,
	};
}

int sample_tool__run(struct session *session, const struct bpf_object *object,
		     const struct sample_tool_options *options)
{
	struct sampler_options first = sampling_of(options, &options->events[0]);
	struct sampler_options second = sampling_of(options, &options->events[1]);
	struct stack_profile kind = describe(options, &first);

	*OBJECT_GLOBAL(object, bool, "counts_events") = kind.unit == STACK_UNIT_EVENTS;
	*OBJECT_GLOBAL(object, bool, "tags_time") = kind.tag_use == STACK_TAG_TIME;
	object__enable_program(object, "on_divisor", has_ratio(options));

	OWNED(stack_capture) *capture = stack_capture__new(session, object, &options->stacks);
	OWNED(sampler) *sampler = sampler__new(session, object, "on_sample", &first);
	OWNED(sampler) *divisor =
		has_ratio(options) ? sampler__new(session, object, "on_divisor", &second) : NULL;
	OWNED_MEM char *banner = make_banner(options, &first);

	if (options->view == VIEW_TOP)
		return top_view__run(capture, kind, banner);
	return stack_report__run(capture, kind, banner);
}
