/* funclatency: how long a function takes, or the span from one probe to another. */
#include "libtrace/base/mem.h"
#include "libtrace/cli/threshold.h"
#include "libtrace/hist/histograms.h"
#include "tools/probesnoop.h"

#include "funclatency.skel.h"

static struct {
	struct session_options session;
	struct probe_options probes;
	struct hist_options hist;
	struct stack_options stacks;
	struct threshold slower;
	bool by_function;
} opt = {
	.session.output.writers = hist_writers,
	.probes.is_timed = true,
	.hist = { .unit = HIST_NSECS, .style.summary = true },
};

static const struct cli_option options[] = {
	ARG_PROBE(&opt.probes, &opt.session),
	OPTS_PROBE(&opt.probes),
	CLI_STRING(0, "until", "PROBE", &opt.probes.until, "time to this probe, not to the return"),
	CLI_FLAG(0, "same-cpu", &opt.probes.same_cpu,
		 "pair the two on one CPU, not one thread (default for t:irq:*)",
		 .exclusive = &opt.probes),
	CLI_FLAG(0, "oncpu", &opt.probes.on_cpu_only, "leave out time spent off the CPU",
		 .exclusive = &opt.probes),
	CLI_RANGE('l', "level", "N", &opt.probes.max_level, 1, 64,
		  "time only the outer N of nested calls (all)"),
	CLI_FLAG('k', "kprobes", &opt.probes.avoids_fentry, "use kprobes even where fentry works"),
	CLI_HEADING("Output"),
	OPT_INTERVAL(&opt.session.schedule),
	OPT_DURATION('d', &opt.session.schedule),
	CLI_FLAG('F', "function", &opt.by_function, "a histogram for each function"),
	CLI_CHOICE('u', "microseconds", &opt.hist.unit, HIST_USECS, "rows of microseconds"),
	OPT_MILLISECONDS(&opt.hist),
	OPTS_HIST(&opt.hist, &opt.session),
	OPTS_LABELS(&opt.session.labels),
	CLI_HEADING("Slow calls"),
	OPT_SLOWER(&opt.slower, "a line for each call that takes this long, and no histogram"),
	CLI_OPTION(0, "show", "VALUE", word_list__add, &opt.probes.columns,
		   "add an argument or retval to the line; may be repeated",
		   .max = PROBE_MAX_COLUMNS),
	OPTS_EVENT_STACKS(&opt.probes, &opt.stacks),
	OPTS_TARGET(&opt.session.targets, 't', 'c'),
	OPTS_SESSION(&opt.session),
	{},
};

static int check_options(void)
{
	if (!opt.slower.is_given && (opt.probes.takes_stacks || opt.probes.columns.words.count))
		return cli__usage_error("stacks and --show are for single calls; add --slower MS");
	if (opt.slower.is_given && opt.session.schedule.interval_ns)
		return cli__usage_error("--slower prints calls as they end; leave out -i");
	if (opt.probes.same_cpu && !opt.probes.until)
		return cli__usage_error("--same-cpu pairs two probes; add --until PROBE");
	return 0;
}

struct grouping {
	const struct probe_plan *plan;
	bool by_function, by_process;
};

/* Stored histograms say what they timed, so that histmerge can tell them apart. */
static void describe(struct labels *labels, struct pool *strings, const char *name,
		     const char *function)
{
	labels__add(labels, strings, name, function);
	if (opt.probes.until)
		labels__add(labels, strings, "until", opt.probes.until);
	if (opt.probes.where)
		labels__add(labels, strings, "where", opt.probes.where);
}

static void label(uint64_t id, const char *name, struct pool *strings, struct snapshot *snapshot,
		  void *context)
{
	const struct grouping *grouping = context;
	const char *function = grouping->by_function ? grouping->plan->functions.items[id >> 32]
						     : opt.probes.pattern;
	OWNED_MEM char *group = grouping->by_process
					? mem__printf("%s [%u]", function, (uint32_t)id)
					: mem__strdup(function);
	OWNED_MEM char *title = mem__printf("Function = %s", group);

	snapshot->title = pool__string(strings, grouping->by_function ? title : "");
	describe(&snapshot->group, strings, "function", group);
}

static int run_histograms(struct session *session, struct probe_plan *plan)
{
	static struct pool strings;
	struct funclatency_bpf *skel = SESSION_OPEN(session, funclatency_bpf);
	struct probes *probes = skel ? probes__new(session, PROBES_BPF(skel), plan) : NULL;
	struct grouping grouping = { .plan = plan };
	struct labels watched = {};
	bool is_stored = false;

	if (!probes)
		return -errno;
	describe(&watched, &strings, opt.by_function ? "pattern" : "function", opt.probes.pattern);
	VEC_FOR_EACH(&session__outputs(session)->all, output) {
		is_stored |= output__format(*output) != FORMAT_TEXT;
		/* A pattern's functions share its observed time, which has none of their labels. */
		for (size_t i = 0; opt.by_function && i < watched.count; i++)
			output__add_filter(*output, watched.items[i].name, watched.items[i].value);
	}
	/* BCC splits a user function's text by process, unless it is given one. */
	grouping.by_process = !is_stored && plan->points->spec.kind == PROBE_USER &&
			      !plan->config.filters_tasks && !opt.session.labels.per_service;
	grouping.by_function = opt.by_function || grouping.by_process;
	skel->rodata->by_process = grouping.by_process;
	skel->rodata->by_function = grouping.by_function;
	probes->reported_losses = 1U << LOSS_UNPAIRED;

	bool is_large = grouping.by_process || (opt.by_function && plan->functions.count > 32);
	struct hist_tool tool = {
		.name = "funclatency",
		.variant = opt.probes.on_cpu_only ? "oncpu" : NULL,
		.watched = watched,
		.scale = is_large			? HIST_MANY_GROUPS
			 : opt.by_function || is_stored ? HIST_FEW_GROUPS
							: HIST_ONE_GROUP,
		.label = label,
		.context = &grouping,
	};

	histograms__new(session, HIST_BPF(skel), &tool, &opt.hist);
	return probes__run(probes);
}

static int run(void)
{
	OWNED(probe_plan) *plan = NULL;

	probe_options__choose_stacks(&opt.probes, &opt.stacks);
	opt.probes.min_duration_ns = opt.slower.ns;
	opt.probes.skips_tracer = opt.slower.is_given;
	if (opt.slower.is_given)
		opt.session.output.writers = event_writers;

	int err = check_options() ?: probe_plan__new(&opt.probes, &opt.session.targets, &plan) ?: probe_plan__check_services(plan, opt.session.labels.per_service);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return opt.slower.is_given ? probesnoop__trace(session, plan, &opt.stacks)
				   : run_histograms(session, plan);
}

const struct cli funclatency_tool = {
	.question = "How long does a function, or the span between two probes, take?",
	.summary = "Show how long a function, or the span between two probes, takes.",
	.examples = "funclatency -u vfs_read                    a kernel function\n"
		    "funclatency -p 185 --oncpu c:getaddrinfo   its CPU time alone\n"
		    "funclatency --slower 10 --stacks vfs_fsync each slow call, with its stack\n"
		    "funclatency t:irq:softirq_entry --until t:irq:softirq_exit\n",
	.options = options,
	.run = run,
};
