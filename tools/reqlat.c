/* reqlat: the rate, errors and duration of a service's requests, from its sockets. */
#include "libtrace/cli/threshold.h"
#include "libtrace/net/request_lines.h"
#include "libtrace/net/request_table.h"
#include "libtrace/net/slow_requests.h"

#include "reqlat.skel.h"

#define DEFAULT_MAX_PATHS 100

static struct session_options opt = { .output.writers = hist_writers };
static struct request_options request_options;
static struct hist_options hist_options;
static struct reqlat_config config;
static struct threshold slower;
static bool per_path, shows_rows, is_server;

static const struct cli_option options[] = {
	ARGS_INTERVAL_COUNT(&opt.schedule),
	OPTS_REQUESTS(&request_options),
	CLI_HEADING("A line for each port or socket, and protocol; and for each"),
	CLI_FLAG(0, "per-op", &config.per_op, "method or command"),
	CLI_FLAG(0, "per-path", &per_path, "path of HTTP/1 and FastCGI, cut at '?'"),
	CLI_RANGE(0, "max-paths", "N", &request_options.max_paths, 1, 10000,
		  "the same, for the first N paths (100); the rest are [other]"),
	OPT_SLOWER(&slower, "request that takes this long, as it ends"),
	CLI_HEADING("Output"),
	CLI_FLAG(0, "histogram", &shows_rows, "histograms in place of the table"),
	OPT_MILLISECONDS(&hist_options),
	OPTS_HIST(&hist_options, &opt),
	OPTS_LABELS(&opt.labels),
	OPTS_TARGET(&opt.targets, 't', 'c'),
	OPTS_SESSION(&opt),
	{},
};

static const struct column slow_columns[] = {
	COLUMN_OF_ROW("TIME", -12, NULL, cell__time_of_day, .decimals = 3),
	COLUMN_COMM("COMM"),
	COLUMN_PID("PID"),
	COLUMN_TID("TID"),
	COLUMN(struct slow_row, port, "PORT", -5, NULL, cell__text, .when = &is_server),
	COLUMN(struct slow_row, peer, "PEER", -21, NULL, cell__text),
	COLUMN(struct slow_request, duration_ns, "LAT(ms)", 9, "duration_ns", cell__milliseconds,
	       .decimals = 2),
	COLUMN(struct slow_request, queued_ns, "QUEUED(ms)", 10, "queued_ns", cell__milliseconds,
	       .decimals = 2),
	COLUMN(struct slow_row, protocol, "PROTOCOL", -10, NULL, cell__text),
	COLUMN(struct slow_row, result, "RESULT", -9, NULL, cell__text),
	COLUMN(struct slow_row, request, "REQUEST", 0, NULL, cell__text),
	COLUMN_OF_ROW(NULL, 0, "op", cell__request),
	{},
};

/* The histogram tools' writers, with a table for text. */
static const struct writer *table_writers(void)
{
	static struct writer writers[8];

	for (size_t i = 0; i < ARRAY_SIZE(writers) - 1 && hist_writers[i].write; i++) {
		writers[i] = hist_writers[i];
		if (writers[i].format == FORMAT_TEXT)
			writers[i].write = request_table__write;
	}
	return writers;
}

static int run(void)
{
	config.sends_events = slower.is_given;
	config.slower_ns = slower.ns;
	shows_rows |= hist_options.unit == HIST_MSECS || hist_options.style.summary;
	if (config.sends_events && shows_rows)
		return cli__usage_error("--slower prints requests as they end, and no histogram");
	if (config.sends_events)
		opt.output.writers = event_writers;
	else if (!shows_rows)
		opt.output.writers = table_writers();
	if (per_path && !request_options.max_paths)
		request_options.max_paths = DEFAULT_MAX_PATHS;
	is_server = !request_options.as_client;
	request_options.wants_threads = config.sends_events;

	OWNED(session) *session = session__new(&opt);
	struct reqlat_bpf *skel = session ? SESSION_OPEN(session, reqlat_bpf) : NULL;

	if (!skel)
		return -errno;
	skel->rodata->reqlat_config = config;
	if (config.sends_events) {
		slow_requests__new(session, REQUESTS_BPF(skel), EVENTS_BPF(skel), &request_options,
				   slow_columns, slower.ns);
		return session__run(session, NULL);
	}
	bpf_map__set_max_entries(skel->maps.events, (uint32_t)getpagesize());

	struct requests *requests = requests__new(session, REQUESTS_BPF(skel), &request_options);

	request_lines__new(session, HIST_BPF(skel), requests, &request_options, config.per_op,
			   &hist_options);
	return session__run(session, "Tracing requests... Hit Ctrl-C to end.");
}

const struct cli reqlat_tool = {
	.question = "How many requests does a service answer, how fast, and how many fail?",
	.summary = "Show the rate, errors and duration of any service's requests.",
	.examples = "reqlat 5 1                       # all that this host serves\n"
		    "reqlat --port 8080 1             # each second\n"
		    "reqlat --per-op -p 185           # by method or command\n"
		    "reqlat --client -p 185           # which dependency is slow?\n"
		    "reqlat --port 8080 --slower 100  # each request over 100 ms\n"
		    "reqlat -o reqlat.prom 10 1       # from cron, for node_exporter\n",
	.options = options,
	.run = run,
};
