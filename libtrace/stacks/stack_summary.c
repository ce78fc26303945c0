#include "libtrace/stacks/stack_summary.h"

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/target/descendants.h"

/* A module that costs a smaller share of the frames is not worth the user's trouble. */
#define MIN_ADVISED_PERCENT 1.0

void stack_summary__init(struct stack_summary *summary)
{
	*summary = (struct stack_summary){
		.is_wanted = log_is_terminal(),
		.unnamed_by_module = TABLE_OF(const struct frame_module *, double),
	};
}

void stack_summary__done(struct stack_summary *summary)
{
	table__done(&summary->unnamed_by_module);
	free(summary->gone_advice);
}

static void count_frames(struct stack_summary *summary, const struct stack *stack, double weight)
{
	for (uint32_t i = 0; stack && i < stack->count; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == FRAME_MARKER)
			continue;
		summary->frames += weight;
		if (!frame->unnamed)
			continue;
		summary->unnamed += weight;
		if (frame->module && frame->kind != FRAME_KERNEL)
			*(double *)table__insert(&summary->unnamed_by_module, &frame->module,
						 NULL) += weight;
	}
}

void stack_summary__add(struct stack_summary *summary, const struct task_stacks *tasks, size_t hops,
			uint64_t weight)
{
	bool is_whole = hops;

	summary->total += weight;
	if (!summary->is_wanted)
		return;
	for (size_t i = 0; i < hops; i++) {
		is_whole &= !task_stacks__is_truncated(&tasks[i]);
		count_frames(summary, tasks[i].user, (double)weight);
		count_frames(summary, tasks[i].kernel, (double)weight);
	}
	summary->whole += is_whole ? weight : 0;
}

void stack_summary__forget(struct stack_summary *summary, struct modules *modules,
			   const struct frame_module *module)
{
	const double *unnamed = table__find(&summary->unnamed_by_module, &module);

	if (unnamed && *unnamed > summary->gone_unnamed) {
		free(summary->gone_advice);
		summary->gone_advice =
			mem__printf("%s; %s", module->path, modules__advice(modules, module));
		summary->gone_unnamed = *unnamed;
	}
	table__remove(&summary->unnamed_by_module, &module);
}

static void advise_on_worst_module(const struct stack_summary *summary,
				   const struct perf_maps *perf_maps, struct modules *modules)
{
	const struct table *unnamed = &summary->unnamed_by_module;
	const struct frame_module *worst = NULL;
	double most = summary->gone_advice ? 100 * summary->gone_unnamed / summary->frames : 0;

	TABLE_FOR_EACH(unnamed, index) {
		double percent = 100 * *(double *)table__value(unnamed, index) / summary->frames;

		if (percent > most) {
			most = percent;
			worst = *(const struct frame_module *const *)table__key(unnamed, index);
		}
	}
	if (most < MIN_ADVISED_PERCENT)
		return;
	if (!worst) {
		log_note("%.1f%% of frames are unnamed code in %s", most, summary->gone_advice);
		return;
	}

	const char *advice = perf_maps__advice(perf_maps, worst) ?: modules__advice(modules, worst);
	if (advice)
		log_note("%.1f%% of frames are unnamed code in %s; %s", most, worst->path, advice);
}

/* Rounded down, so that 100.0% means all. */
static double percent_of(double part, double whole)
{
	return part < whole ? (double)(uint64_t)(1000 * part / whole) / 10 : 100;
}

void stack_summary__print(const struct stack_summary *summary, const struct target_options *targets,
			  const struct perf_maps *perf_maps, struct modules *modules)
{
	if (summary->total)
		log_note("%.1f%% of the total is in whole stacks, and %.1f%% of frames have names",
			 percent_of((double)summary->whole, (double)summary->total),
			 percent_of(summary->frames - summary->unnamed, summary->frames));
	else
		descendants__explain_nothing(
			targets, "nothing was recorded; check that the target was active");
	advise_on_worst_module(summary, perf_maps, modules);
}
