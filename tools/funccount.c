/* funccount: how often functions, tracepoints and USDT probes are hit. */
#include "libtrace/probe/count_report.h"

#include "funccount.skel.h"

static struct {
	struct session_options session;
	struct probe_options probes;
} opt = { .session.output.formats = FORMAT_BIT(FORMAT_JSON) };

static const struct cli_option options[] = {
	ARG_PROBE(&opt.probes, &opt.session),
	OPTS_PROBE(&opt.probes),
	OPT_PROBE_CPU(&opt.probes),
	CLI_HEADING("Output"),
	OPT_INTERVAL(&opt.session.schedule),
	OPT_DURATION('d', &opt.session.schedule),
	OPT_TIMESTAMP(&opt.session.schedule),
	OPT_JSON(&opt.session.output),
	OPTS_OUTPUT(&opt.session.output, "text or json"),
	OPTS_TARGET(&opt.session.targets, 't', 0),
	OPTS_SESSION(&opt.session),
	OPT_NO_SOURCE('D'),
	{},
};

static int run(void)
{
	OWNED(probes) *probes = NULL;
	int err = probes__new(&opt.probes, &opt.session, &probes);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);
	struct funccount_bpf *skel = session ? SESSION_OPEN(session, funccount_bpf) : NULL;

	return skel ? probes__join(probes, session, skel->obj) ?: count_report__run(probes)
		    : -errno;
}

const struct cli funccount_tool = {
	.summary = "Count the hits of functions, tracepoints and USDT probes.",
	.examples = "funccount -d 5 'vfs_*'                 kernel functions, for five seconds\n"
		    "funccount -i 1 't:sched:*'             tracepoints, every second\n"
		    "funccount -p 185 'c:pthread_*'         one process's calls into libc\n"
		    "funccount --where 'retval < 0' vfs_read   only the calls that fail\n"
		    "funccount --list 'u:python3:*'         what can be probed\n",
	.options = options,
	.run = run,
};
