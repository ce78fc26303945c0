#include "libtrace/probe/latency_report.h"

#include "libtrace/base/mem.h"
#include "libtrace/kern/loss.h"
#include "libtrace/kern/object.h"

struct grouping {
	const struct probe_plan *plan;
	bool is_text, by_function, by_process;
};

static void label(uint64_t id, const char *name, struct pool *strings, struct snapshot *snapshot,
		  void *context)
{
	const struct grouping *grouping = context;
	const struct probe_options *options = grouping->plan->options;
	const char *function = grouping->by_function ? grouping->plan->functions.items[id >> 32]
						     : options->pattern;

	if (grouping->is_text) {
		OWNED_MEM char *with_process = mem__printf("%s [%u]", function, (uint32_t)id);

		labels__add(&snapshot->group, strings, "Function",
			    grouping->by_process ? with_process : function);
		return;
	}
	/* Stored histograms say what they timed, so that histmerge can tell them apart. */
	labels__add(&snapshot->group, strings, "function", function);
	if (options->until)
		labels__add(&snapshot->group, strings, "until", options->until);
	if (options->where)
		labels__add(&snapshot->group, strings, "where", options->where);
}

static struct labels describe_run(const struct probe_options *options, bool by_function)
{
	static struct pool kept;
	struct labels watched = {};

	labels__add(&watched, &kept, by_function ? "pattern" : "function", options->pattern);
	if (options->until)
		labels__add(&watched, &kept, "until", options->until);
	if (options->where)
		labels__add(&watched, &kept, "where", options->where);
	return watched;
}

int latency_report__run(struct probes *probes, struct session *session,
			const struct bpf_object *object, struct hist_bpf bpf,
			const struct hist_options *options, bool by_function)
{
	const struct probe_plan *plan = &probes->plan;
	int err = probes__join(probes, session, object);

	if (err)
		return err;

	struct grouping grouping = { .plan = plan };

	/* BCC splits a user function's text by process, unless it is given one. */
	grouping.is_text = output__format(session__output(session)) == FORMAT_TEXT;
	grouping.by_process = grouping.is_text && plan->points->spec.kind == PROBE_USER &&
			      !plan->config.filters_tasks;
	grouping.by_function = by_function || grouping.by_process;
	*OBJECT_GLOBAL(object, bool, "by_function") = grouping.by_function;
	*OBJECT_GLOBAL(object, bool, "by_process") = grouping.by_process;
	probes->reported_losses = 1U << LOSS_UNPAIRED;

	bool is_large = grouping.by_process || (by_function && plan->functions.count > 32);
	bool is_labelled = grouping.by_function || !grouping.is_text;
	struct hist_tool tool = {
		.name = "funclatency",
		.variant = plan->options->on_cpu_only ? "oncpu" : NULL,
		.watched = describe_run(plan->options, by_function),
		.scale = is_large      ? HIST_MANY_GROUPS
			 : is_labelled ? HIST_FEW_GROUPS
				       : HIST_ONE_GROUP,
		.label = label,
		.context = &grouping,
	};

	/* The functions of a pattern share its observed time, which has none of their labels. */
	for (unsigned int i = 0; by_function && i < tool.watched.count; i++)
		output__add_filter(session__output(session), tool.watched.items[i].name,
				   tool.watched.items[i].value);
	histograms__new(session, bpf, &tool, options);
	return probes__finish(probes, session__run(session, probes->banner));
}
