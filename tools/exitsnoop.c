/* exitsnoop: a line for each process that ends. */
#include <string.h>

#include "bpf/abi/sched/exitsnoop.h"
#include "libtrace/events/events.h"
#include "libtrace/io/timestamp.h"

#include "exitsnoop.skel.h"

static struct session_options opt = { .output.writers = event_writers };
static bool only_failed, per_thread, shows_time, in_utc, shows_label;
static char time_heading[TIMESTAMP_SIZE];
static const char *label;

/* Text with no = is BCC's label. */
static const char *set_label(const struct cli_option *row, const char *value)
{
	if (strchr(value, '='))
		return label_options__add(row, value);
	label = value;
	return *value ? NULL : "TEXT or KEY=VALUE";
}

static const struct cli_option options[] = {
	ARG_DURATION(&opt.schedule),
	CLI_HEADING("Output"),
	CLI_FLAG('x', "failed", &only_failed, "leave out exits with status 0"),
	CLI_FLAG('T', "per-thread", &per_thread, "a line for each thread", .alias = "threaded"),
	CLI_FLAG('t', "timestamp", &shows_time, "add the time of day"),
	CLI_FLAG(0, "utc", &in_utc, "the same, in UTC"),
	OPT_JSON(&opt.output),
	OPTS_OUTPUT(&opt.output),
	OPT_PER_SERVICE(&opt.labels),
	CLI_OPTION(0, "label", "TEXT", set_label, &opt.labels,
		   "add this to each line; KEY=VALUE adds a fixed label to JSON"),
	OPTS_TARGET(&opt.targets, 0, 'c'),
	OPTS_SESSION(&opt),
	{},
};

static const struct column columns[] = {
	COLUMN_OF_ROW(time_heading, -12, NULL, cell__time_of_day, .decimals = 3,
		      .when = &shows_time),
	COLUMN_OF_ROW("LABEL", -5, "label", cell__word, .words = &label, .when = &shows_label),
	COLUMN_COMM("PCOMM"),
	COLUMN_PID("PID"),
	COLUMN(struct exit_event, parent_tgid, "PPID", -7, "ppid", cell__unsigned),
	COLUMN_TID("TID"),
	COLUMN(struct exit_event, age_ns, "AGE(s)", -7, "age_ns", cell__seconds, .decimals = 2),
	COLUMN(struct exit_event, status, "EXIT_CODE", 0, "exit_code", cell__wait_status),
	{},
};

static int run(void)
{
	OWNED(session) *session = session__new(&opt);
	struct exitsnoop_bpf *skel = session ? SESSION_OPEN(session, exitsnoop_bpf) : NULL;

	if (!skel)
		return -errno;
	snprintf(time_heading, sizeof(time_heading), "TIME-%s", timestamp__choose_zone(in_utc));
	shows_time |= in_utc;
	shows_label = label;
	skel->rodata->only_failed = only_failed;
	skel->rodata->per_thread = per_thread || opt.targets.tids.ids.count;
	events__new(session, EVENTS_BPF(skel), &(struct events_plan){ .columns = columns });
	return session__run(session, NULL);
}

const struct cli exitsnoop_tool = {
	.question = "Which processes end, and how?",
	.summary = "Show processes as they end, with their age and exit status.",
	.examples = "exitsnoop                    every process that ends\n"
		    "exitsnoop -xt                only failures, with the time\n"
		    "exitsnoop -T -p 185          each thread of one process\n"
		    "exitsnoop -j -- make         a command and its children, as JSON Lines\n",
	.options = options,
	.run = run,
};
