#include "libtrace/stacks/stack_summary.h"

#include "libtrace/base/log.h"
#include "libtrace/base/table.h"

/* A module that costs a smaller share of the frames is not worth the user's trouble. */
#define MIN_ADVISED_PERCENT 1.0

/* Each frame counts with the weight of its stack. */
struct frame_shares {
	double all, unnamed;
	struct table unnamed_by_module;
};

static void count_frames(struct frame_shares *shares, const struct stack *stack, double weight)
{
	for (uint32_t i = 0; stack && i < stack->count; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == FRAME_MARKER)
			continue;
		shares->all += weight;
		if (!frame->unnamed)
			continue;
		shares->unnamed += weight;
		if (frame->module && frame->kind != FRAME_KERNEL)
			*(double *)table__insert(&shares->unnamed_by_module, &frame->module,
						 NULL) += weight;
	}
}

static void advise_on_worst_module(struct stack_capture *capture, const struct frame_shares *shares)
{
	const struct table *modules = &shares->unnamed_by_module;
	const struct frame_module *worst = NULL;
	double most = 0;

	TABLE_FOR_EACH(modules, index) {
		double percent = 100 * *(double *)table__value(modules, index) / shares->all;

		if (percent > most) {
			most = percent;
			worst = *(const struct frame_module *const *)table__key(modules, index);
		}
	}
	if (!worst || most < MIN_ADVISED_PERCENT)
		return;

	const char *advice = perf_maps__advice(capture->perf_maps, worst)
				     ?: modules__advice(capture->modules, worst);
	if (advice)
		log_note("%.1f%% of frames are unnamed code in %s; %s", most, worst->path, advice);
}

/* Rounded down, so that 100.0% means all. */
static double percent_of(double part, double whole)
{
	return part < whole ? (double)(uint64_t)(1000 * part / whole) / 10 : 100;
}

static void print_shares(struct stack_capture *capture, const struct stack_profile *profile)
{
	struct frame_shares shares = { .unnamed_by_module =
					       TABLE_OF(const struct frame_module *, double) };
	uint64_t total = 0;

	for (size_t i = 0; i < profile->count; i++) {
		const struct stack_record *record = &profile->records[i];

		total += record->weight;
		count_frames(&shares, record->task.user, (double)record->weight);
		count_frames(&shares, record->task.kernel, (double)record->weight);
		count_frames(&shares, record->waker.user, (double)record->weight);
		count_frames(&shares, record->waker.kernel, (double)record->weight);
	}

	if (total)
		log_note("%.1f%% of the total is in whole stacks, and %.1f%% of frames have names",
			 percent_of((double)(total - profile->truncated - profile->lost),
				    (double)total),
			 percent_of(shares.all - shares.unnamed, shares.all));
	else
		log_note("nothing was recorded; check that the target was active");
	advise_on_worst_module(capture, &shares);
	table__done(&shares.unnamed_by_module);
}

void stack_summary__print(struct stack_capture *capture, const struct stack_profile *profile)
{
	const char *problems[] = {
		capture->kernel_symbols ? kernel_symbols__problem(capture->kernel_symbols) : NULL,
		modules__problem(capture->modules),
	};

	for (size_t i = 0; i < ARRAY_SIZE(problems); i++) {
		if (problems[i])
			log_warn("%s", problems[i]);
	}
	if (log_is_terminal())
		print_shares(capture, profile);
}
