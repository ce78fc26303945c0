/* whyslow: the critical path of each slow request, call or command. */
#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/cli/threshold.h"
#include "libtrace/io/quantity.h"
#include "libtrace/path/request_spans.h"
#include "libtrace/probe/probes.h"

#include "whyslow.skel.h"
#include "whyslow_probes.skel.h"
#include "whyslow_requests.skel.h"

static struct {
	struct session_options session;
	struct recorder_options recorder;
	struct request_options requests;
	struct probe_options probes;
	struct threshold slower;
} opt = {
	.session.output.writers = span_writers,
	.slower.ns = 100 * NSEC_PER_MSEC,
	.requests.wants_threads = true,
	.probes = { .is_timed = true, .skips_tracer = true },
};

static const struct cli_option options[] = {
	ARG_DURATION(&opt.session.schedule),
	CLI_HEADING("Spans (all requests that the target serves, or a command alone as a whole)"),
	OPT_SLOWER(&opt.slower, "explain those that take this long (100)"),
	CLI_OPTION(0, "port", "PORT,...", flow__set_ports, &opt.requests.flows,
		   "only requests to these TCP ports; may be repeated"),
	CLI_RANGE(0, "max-connections", "N", &opt.requests.max_connections, 1, 1 << 22,
		  "room for N connections, and as many pipelined requests"),
	CLI_STRING(0, "probe", "PROBE", &opt.probes.pattern,
		   "calls in place of requests: FUNC, LIB:FUNC, t:CATEGORY:EVENT or u:LIB:PROBE"),
	CLI_STRING(0, "until", "PROBE", &opt.probes.until, "time to this probe, not to the return"),
	CLI_STRING(0, "where", "TESTS", &opt.probes.where, "only if, say, 'arg3 >= 4096'"),
	OPTS_TARGET(&opt.session.targets, 't', 0),
	CLI_HEADING("Recorder"),
	CLI_RANGE(0, "buffer", "MB", &opt.recorder.megabytes, 1, 1024,
		  "memory for each CPU, a power of two (8; less past 16 CPUs)"),
	CLI_RANGE('F', "frequency", "HZ", &opt.recorder.frequency_hz, 19, 9999,
		  "samples of running stacks a second (99 to 499, by --slower)"),
	CLI_FLAG(0, "trace-syscalls", &opt.recorder.by_syscalls,
		 "hook system calls, as on kernels before 6.5"),
	CLI_FLAG(0, "stacks-at-switch-out", &opt.recorder.stacks_at_switch_out, NULL),
	OPTS_STACK(&opt.recorder.stacks),
	CLI_HEADING("Reading"),
	CLI_FLAG(0, "brief", &opt.recorder.stacks.style.brief, "as text, only the summary"),
	CLI_OPTION(0, "focus", "PATTERN", word_list__add, &opt.recorder.stacks.style.filter.focus,
		   "keep only spans with 10% of their time in such a frame or thread"),
	CLI_OPTION(0, "ignore", "PATTERN", word_list__add, &opt.recorder.stacks.style.filter.ignore,
		   "drop spans with most of their time in one; both may be repeated"),
	OPTS_STACK_OUTPUT(&opt.session),
	OPTS_SESSION(&opt.session),
	{},
};

static void describe_call(void *context, struct span *span, struct pool *strings)
{
	const struct probe_plan *plan = context;
	const char *function = plan->functions.items[span->trigger.function];

	span->title = pool__string(strings, function);
	labels__add(&span->what, strings, "probe", function);
}

static void describe_command(void *context, struct span *span, struct pool *strings)
{
	span->title = opt.session.targets.command[0];
	labels__add(&span->what, strings, "command", span->title);
}

static int offer_command(void *context, struct spans *spans)
{
	const struct whyslow_bpf *skel = context;
	struct trigger trigger = skel->bss->command_span;

	trigger.is_open = !trigger.end_ns;
	trigger.end_ns = trigger.end_ns ?: skel->bss->recording.end_ns;
	return trigger.began_ns && trigger.began_ns < trigger.end_ns ? spans__offer(spans, &trigger)
								     : 0;
}

static int time_calls(struct session *session, struct recorder *recorder, struct probe_plan *plan)
{
	struct whyslow_probes_bpf *skel = SESSION_OPEN(session, whyslow_probes_bpf);

	if (!skel)
		return -errno;
	spans__new(session, recorder, &opt.recorder,
		   (struct span_source){ "spans", TRIGGERS_BPF(skel), describe_call,
					 .context = plan });
	return probes__new(session, PROBES_BPF(skel), plan) ? 0 : -errno;
}

static int time_requests(struct session *session, struct recorder *recorder)
{
	struct whyslow_requests_bpf *skel = SESSION_OPEN(session, whyslow_requests_bpf);

	if (!skel)
		return -errno;
	opt.requests.by_syscalls = opt.recorder.by_syscalls;
	request_spans__new(session, REQUEST_SPANS_BPF(skel), recorder, &opt.recorder,
			   &opt.requests);
	return 0;
}

static int trace(struct session *session, struct probe_plan *plan)
{
	/* First, so that its socket hooks run before the request tracker's. */
	struct whyslow_bpf *skel = SESSION_OPEN(session, whyslow_bpf);
	bool is_command = opt.recorder.keeps_all;

	if (!skel)
		return -errno;
	bpf_program__set_autoload(skel->progs.on_exec, is_command);
	bpf_program__set_autoload(skel->progs.on_exit, is_command);

	struct recorder *recorder = recorder__new(session, RECORDER_BPF(skel), &opt.recorder);

	if (is_command) {
		spans__new(session, recorder, &opt.recorder,
			   (struct span_source){ "commands", .describe = describe_command,
						 .finish = offer_command, .context = skel });
		return session__run(session, NULL);
	}

	char end[48];
	OWNED_MEM char *banner =
		mem__printf("Explaining %s that take %s or more%s", plan ? "spans" : "requests",
			    quantity__duration((double)opt.recorder.slower_ns).text,
			    schedule__describe(&opt.session.schedule, end));

	return (plan ? time_calls(session, recorder, plan) : time_requests(session, recorder))
		       ?: session__run(session, banner);
}

static int check_options(void)
{
	if (!opt.probes.pattern && (opt.probes.until || opt.probes.where))
		return cli__usage_error("--until and --where need --probe");
	if (opt.probes.pattern && opt.requests.flows.port_count)
		return cli__usage_error("--port is for requests, and --probe for calls; give one");
	if (opt.recorder.megabytes & (opt.recorder.megabytes - 1))
		return cli__usage_error("--buffer takes a power of two, such as 16 or 32");
	return 0;
}

static int run(void)
{
	OWNED(probe_plan) *plan = NULL;
	int err = check_options();

	if (!err && opt.probes.pattern)
		err = probe_plan__new(&opt.probes, &opt.session.targets, &plan);
	if (err)
		return err;
	opt.recorder.slower_ns = opt.slower.ns;
	opt.recorder.keeps_all = opt.session.targets.command && !opt.slower.is_given && !plan &&
				 !opt.requests.flows.port_count;
	if (opt.recorder.keeps_all && stack_filter__is_set(&opt.recorder.stacks.style.filter))
		return cli__usage_error("--focus and --ignore choose among spans, and a command is "
					"only one; give them to flamegraph, with the output of -f");

	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return stack_output__check_style(session__outputs(session), &opt.recorder.stacks.style)
		       ?: trace(session, plan);
}

const struct cli whyslow_tool = {
	.question = "Why was this request, call or command slow?",
	.summary = "Follow each slow request, across threads and processes, to its cause.",
	.examples =
		"whyslow --port 8080 --slower 50          each request over 50 ms\n"
		"whyslow --unit shop -o slow.html         one service, as a page of waterfalls\n"
		"whyslow -p 185 --probe c:getaddrinfo     slow calls\n"
		"whyslow -o build.svg -- make -j8         a build's critical path\n",
	.options = options,
	.run = run,
};
