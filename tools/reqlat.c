/* reqlat: the rate, errors and duration of a service's requests, from its sockets. */
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/cli/threshold.h"
#include "libtrace/events/events.h"
#include "libtrace/io/quantity.h"
#include "libtrace/net/request_lines.h"
#include "libtrace/net/request_table.h"
#include "libtrace/net/unlisted_requests.h"

#include "reqlat.skel.h"

#define DEFAULT_MAX_PATHS 100

static struct session_options opt = { .output.writers = hist_writers };
static struct request_options request_options;
static struct hist_options hist_options;
static struct reqlat_config config;
static struct threshold slower;
static bool per_path, shows_rows;
static struct requests *requests;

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

/* An event, with its names. */
struct slow_row {
	struct slow_request event;
	char port[ENDPOINT_NAME_SIZE], peer[ENDPOINT_NAME_SIZE], protocol[16], result[24];
	char request[32 + REQUEST_PATH_SIZE];
};

static void write_request(const struct cell *cell, struct json *json)
{
	const struct slow_row *row = cell->row;
	union reqlat_group group = row->event.group;
	struct pool strings = {};
	struct labels labels = {};

	request_group__label(group, requests, &strings, &labels);
	labels__write_json(&labels, json);
	pool__done(&strings);
	if (!request_options.as_client && row->event.flow.remote_port)
		json__string(json, "peer", row->peer);
	if (row->event.peer_tgid)
		json__u64(json, "peer_pid", row->event.peer_tgid);
	if (row->event.status)
		json__u64(json, "status", row->event.status);
	if (group.series == SERIES_UNJUDGED)
		json__null(json, "error");
	else
		json__bool(json, "error", group.series != SERIES_SUCCEEDED);
	json__bool(json, "aborted", group.series == SERIES_ABORTED);
}

static const struct cell_type cell__request = { .write = write_request };
static bool is_server;

static const struct column columns[] = {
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

static void name_ends(struct slow_row *row)
{
	struct slow_request *event = &row->event;
	struct request_endpoint endpoint = requests__endpoint(requests, event->group.endpoint);

	request_endpoint__name(&endpoint, row->port);
	if (!is_server)
		request_endpoint__name(&endpoint, row->peer);
	else if (event->flow.remote_port)
		endpoint__format(&event->flow.remote, event->flow.remote_port, ':', row->peer);
	else
		snprintf(row->peer, sizeof(row->peer), event->peer_tgid ? "pid:%u" : "-",
			 event->peer_tgid);
	/* A request can end in another task, and then only the process's name is at hand. */
	if (!*event->head.comm)
		memcpy(event->head.comm, endpoint.comm, sizeof(endpoint.comm));
	event->head.tgid = event->head.tgid ?: endpoint.tgid;
}

static int on_event(void *events, const void *record, size_t size)
{
	static const char *const results[] = { [SERIES_SUCCEEDED] = "ok",
					       [SERIES_FAILED] = "error",
					       [SERIES_UNJUDGED] = "unknown",
					       [SERIES_ABORTED] = "aborted" };
	struct slow_row row = { .event = *(const struct slow_request *)record };
	union reqlat_group group = row.event.group;

	name_ends(&row);
	snprintf(row.protocol, sizeof(row.protocol), "%s", request_group__protocol(group));
	snprintf(row.result, sizeof(row.result), row.event.status ? "%s:%u" : "%s",
		 results[group.series % ARRAY_SIZE(results)], row.event.status);
	snprintf(row.request, sizeof(row.request), "%s%s%s", request_group__verb(group) ?: "-",
		 group.path ? " " : "",
		 group.path ? requests__path(requests, group.path).text : "");
	return events__print(*(struct events **)events, &row);
}

struct unlisted {
	uint64_t open, oldest_ns;
	struct unlisted_requests others;
};

static void count_unlisted(const struct open_request *open, void *context)
{
	struct unlisted *unlisted = context;

	if (!unlisted_requests__take(&unlisted->others, open) && open->age_ns >= config.slower_ns) {
		unlisted->open++;
		unlisted->oldest_ns = MAX(unlisted->oldest_ns, open->age_ns);
	}
}

/* A hung server ends no request, and must not look idle. */
static int tell_of_unlisted(struct loss_bpf loss)
{
	struct unlisted unlisted = { .others.slower_ns = config.slower_ns };
	int err = requests__visit_open(requests, count_unlisted, &unlisted);

	if (unlisted.open)
		log_warn("not listed: %" PRIu64 " slow requests are still open, the oldest for %s",
			 unlisted.open, quantity__duration((double)unlisted.oldest_ns).text);
	free(unlisted_requests__warn(&unlisted.others, loss));
	return err;
}

static int on_stopped(void *skel)
{
	return tell_of_unlisted(LOSS_BPF((struct reqlat_bpf *)skel));
}

static int list_slow_requests(struct session *session, struct reqlat_bpf *skel)
{
	static const struct part part = { .stopped = on_stopped };
	static struct events *events;

	/* Before the tracker, so that it stops after that has ended what it can. */
	session__own(session, &part, skel);
	requests = requests__new(session, REQUESTS_BPF(skel), &request_options);
	events = events__new(session, EVENTS_BPF(skel),
			     &(struct events_plan){ .columns = columns,
						    .remedy = "raise --slower",
						    .handler = on_event,
						    .context = &events });
	return session__run(session, NULL);
}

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
	request_options.wants_threads = config.sends_events;
	is_server = !request_options.as_client;

	OWNED(session) *session = session__new(&opt);
	struct reqlat_bpf *skel = session ? SESSION_OPEN(session, reqlat_bpf) : NULL;

	if (!skel)
		return -errno;
	skel->rodata->reqlat_config = config;
	if (config.sends_events)
		return list_slow_requests(session, skel);
	bpf_map__set_max_entries(skel->maps.events, (uint32_t)getpagesize());
	requests = requests__new(session, REQUESTS_BPF(skel), &request_options);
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
