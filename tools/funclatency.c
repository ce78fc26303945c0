/* funclatency: how long a function takes, or the span from one probe to another. */
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/parse.h"
#include "libtrace/probe/event_report.h"
#include "libtrace/probe/latency_report.h"

#include "funclatency.skel.h"
#include "probesnoop.skel.h"
#include "probesnoop_stacks.skel.h"

static struct {
	struct session_options session;
	struct probe_options probes;
	struct hist_options hist;
	struct stack_options stacks;
	bool by_function, lists_calls;
} opt = {
	.session.output.writers = hist_writers,
	.probes.is_timed = true,
	.hist = { .unit = HIST_NSECS, .style.summary = true },
};

static const char *set_slower(const struct cli_option *row, const char *value)
{
	OWNED_MEM char *time = mem__printf("%s%s", value, strpbrk(value, "smhd") ? "" : "ms");

	opt.lists_calls = true;
	return parse__duration_ns(time, &opt.probes.min_duration_ns)
		       ? "milliseconds, such as 10 or 0.5"
		       : NULL;
}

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
	CLI_HEADING("Slow calls"),
	CLI_OPTION(0, "slower", "MS", set_slower, NULL,
		   "a line for each call that takes this long, and no histogram"),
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
	if (!opt.lists_calls && (opt.probes.takes_stacks || opt.probes.columns.words.count))
		return cli__usage_error("stacks and --show are for single calls; add --slower MS");
	if (opt.lists_calls && opt.session.schedule.interval_ns)
		return cli__usage_error("--slower prints calls as they end; leave out -i");
	if (opt.probes.same_cpu && !opt.probes.until)
		return cli__usage_error("--same-cpu pairs two probes; add --until PROBE");
	return 0;
}

static int run(void)
{
	OWNED(probes) *probes = NULL;

	probe_options__choose_stacks(&opt.probes, &opt.stacks);
	opt.probes.skips_tracer = opt.lists_calls;
	if (opt.lists_calls)
		opt.session.output.formats = FORMAT_BIT(FORMAT_JSON),
		opt.session.output.writers = NULL;

	int err = check_options() ?: probes__new(&opt.probes, &opt.session, &probes);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);
	struct funclatency_bpf *skel = NULL;

	if (!session ||
	    !(!opt.lists_calls		? (void *)(skel = SESSION_OPEN(session, funclatency_bpf))
	      : opt.probes.takes_stacks ? (void *)SESSION_OPEN(session, probesnoop_stacks_bpf)
					: (void *)SESSION_OPEN(session, probesnoop_bpf)))
		return -errno;
	if (opt.lists_calls)
		return event_report__run(probes, session, session__object(session, 0), &opt.stacks);
	return latency_report__run(probes, session, skel->obj, HIST_BPF(skel), &opt.hist,
				   opt.by_function);
}

const struct cli funclatency_tool = {
	.summary = "Show how long a function, or the span between two probes, takes.",
	.examples = "funclatency -u vfs_read                    a kernel function\n"
		    "funclatency -p 185 --oncpu c:getaddrinfo   its CPU time alone\n"
		    "funclatency --slower 10 --stacks vfs_fsync each slow call, with its stack\n"
		    "funclatency t:irq:softirq_entry --until t:irq:softirq_exit\n",
	.options = options,
	.run = run,
};
