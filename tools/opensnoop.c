/* opensnoop: a line for each file that is opened. */
#include <string.h>

#include "libtrace/events/call_cells.h"
#include "libtrace/events/events.h"
#include "libtrace/events/open_cells.h"
#include "libtrace/stacks/event_stacks.h"
#include "libtrace/target/users.h"

#include "opensnoop.skel.h"
#include "opensnoop_stacks.skel.h"

static struct {
	struct session_options session;
	const char *name;
	int64_t ring_pages;
	bool timestamp, uid, extended, full_path, by_thread, by_process;
} opt = { .session.output.writers = event_writers };
static struct opensnoop_config config;
static struct event_stacks stacks;

static const struct cli_option options[] = {
	CLI_FLAG('x', "failed", &config.only_failed, "only opens that fail"),
	CLI_OPTION('f', "flag_filter", "FLAG", open_flags__add, &config,
		   "only opens with this flag, such as O_WRONLY; may be repeated",
		   .alias = "flag-filter"),
	CLI_STRING('n', "name", "TEXT", &opt.name, "only threads whose name has this"),
	OPT_UID(&config.uid_plus_one),
	CLI_HEADING("Output"),
	CLI_DURATION('d', "duration", &opt.session.schedule.duration_ns,
		     "how long to trace, such as 0.5, 30 or 5m (until Ctrl-C)"),
	CLI_FLAG('T', "timestamp", &opt.timestamp, "add the seconds since the first line"),
	CLI_FLAG('U', "print-uid", &opt.uid, "add the user"),
	CLI_FLAG('e', "extended_fields", &opt.extended, "add the flags and the mode",
		 .alias = "extended-fields"),
	CLI_FLAG('F', "full-path", &opt.full_path, "the whole path of a relative name (always)"),
	CLI_RANGE('b', "buffer-pages", "N", &opt.ring_pages, 1, 1 << 14,
		  "room for unread events, if more than 4 MiB"),
	OPTS_STACKS_OF_EVENTS(&stacks, "add the stack that called open"),
	OPTS_EVENT_TOOL(&opt.session, 't', 'c'),
	{},
};

#define EVENT(...) COLUMN(struct open_event, __VA_ARGS__)
static const struct column columns[] = {
	EVENT(head.time_ns, "TIME(s)", -13, NULL, cell__elapsed, .decimals = 9,
	      .when = &opt.timestamp),
	EVENT(uid, "UID", -5, NULL, cell__unsigned, .when = &opt.uid),
	EVENT(head.tgid, "PID", -7, NULL, cell__unsigned, .when = &opt.by_process),
	EVENT(head.tid, "TID", -7, NULL, cell__unsigned, .when = &opt.by_thread),
	COLUMN_PID(NULL),
	COLUMN_TID(NULL),
	COLUMN_COMM("COMM"),
	EVENT(uid, NULL, 0, "uid", cell__unsigned),
	EVENT(result, "FD", 4, "fd", cell__call_value),
	EVENT(result, "ERR", 3, "error", cell__call_error),
	COLUMN_OF_ROW("FLAGS", -8, NULL, cell__open_flags, .when = &opt.extended),
	COLUMN_OF_ROW("MODE", -4, NULL, cell__open_mode, .when = &opt.extended),
	EVENT(flags, NULL, 0, "flags", cell__unsigned),
	COLUMN_OF_ROW(NULL, 0, "file_mode", cell__open_mode),
	COLUMN_OF_ROW("PATH", 0, "path", cell__open_path),
	COLUMN_STACK(struct open_event, "stack", &stacks),
	{},
};

static int on_event(void *context, const void *record, size_t size)
{
	const struct open_event *event = record;

	if (opt.name && !strstr(event->head.comm, opt.name))
		return 0;
	return events__print(*(struct events **)context, event);
}

static int trace(struct session *session, struct events_bpf bpf, struct opensnoop_config *in_bpf)
{
	struct events_plan plan = { .columns = columns,
				    .remedy = "narrow them with -p or -x, or raise -b",
				    .handler = on_event,
				    .tells_of_skips = true };

	*in_bpf = config;
	opt.by_thread = opt.session.targets.tids.ids.count;
	opt.by_process = !opt.by_thread;
	while (bpf_map__max_entries(bpf.ring) < opt.ring_pages * getpagesize())
		bpf_map__set_max_entries(bpf.ring, 2 * bpf_map__max_entries(bpf.ring));
	return event_stacks__run(&stacks, session, bpf, plan);
}

static int run(void)
{
	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return WITH_EVENT_SKELETON(session, opensnoop, &stacks,
				   trace(session, EVENTS_BPF(skel), &skel->rodata->config));
}

const struct cli opensnoop_tool = {
	.question = "Which files are opened, and which opens fail?",
	.summary = "Show each file that is opened, by its whole path.",
	.examples = "opensnoop -d 5                      every open, for five seconds\n"
		    "opensnoop -x -- nginx -t            what a command fails to open\n"
		    "opensnoop -f O_WRONLY -f O_RDWR     opens for writing\n"
		    "opensnoop --stacks -p 185           which code opens them\n",
	.options = options,
	.run = run,
};
