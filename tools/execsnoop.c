/* execsnoop: a line for each program that is started. */
#include <regex.h>

#include "libtrace/events/call_cells.h"
#include "libtrace/events/events.h"
#include "libtrace/events/exec_arguments.h"
#include "libtrace/stacks/event_stacks.h"
#include "libtrace/target/users.h"

#include "execsnoop.skel.h"
#include "execsnoop_stacks.skel.h"

struct pattern {
	bool is_given;
	regex_t regex;
};

static struct {
	struct session_options session;
	struct pattern name, line;
	uint32_t uid_plus_one;
	int64_t parent_tgid, max_arguments;
	bool failures, time, timestamp, uid, cpu, parent_name;
} opt = { .session.output.writers = event_writers };
static struct event_stacks stacks;
static struct exec_arguments arguments; /* of the event in hand */

static const char *set_pattern(const struct cli_option *row, const char *value)
{
	struct pattern *pattern = row->dest;

	if (pattern->is_given)
		regfree(&pattern->regex);
	pattern->is_given = !regcomp(&pattern->regex, value, REG_EXTENDED | REG_NOSUB);
	return pattern->is_given ? NULL : "a POSIX extended regular expression";
}

static const struct cli_option options[] = {
	ARG_DURATION(&opt.session.schedule),
	CLI_FLAG('x', "fails", &opt.failures, "also show execs that fail"),
	CLI_OPTION('n', "name", "REGEX", set_pattern, &opt.name,
		   "only programs whose name has this"),
	CLI_OPTION('l', "line", "REGEX", set_pattern, &opt.line, "only those whose ARGS have this"),
	CLI_RANGE('P', "ppid", "PID", &opt.parent_tgid, 1, INT32_MAX,
		  "only this parent's children"),
	OPT_UID(&opt.uid_plus_one),
	CLI_HEADING("Output"),
	CLI_FLAG('T', "time", &opt.time, "add the time of day"),
	CLI_FLAG('t', "timestamp", &opt.timestamp, "add the seconds since the first line"),
	CLI_FLAG('U', "print-uid", &opt.uid, "add the user"),
	CLI_FLAG('C', "print-cpu", &opt.cpu, "add the CPU"),
	CLI_FLAG('M', "print-pcomm", &opt.parent_name, "add the parent's name"),
	CLI_FLAG('q', "quote", &arguments.is_quoted, "put each argument in quotation marks"),
	CLI_RANGE(0, "max-args", "N", &opt.max_arguments, 1, INT32_MAX,
		  "arguments to show (all that fit in 15 KiB)"),
	OPTS_STACKS_OF_EVENTS(&stacks, "add the stack that called exec"),
	OPTS_EVENT_TOOL(&opt.session, 0, 'c'),
	{},
};

#define EVENT(...) COLUMN(struct exec_event, __VA_ARGS__)
static const struct column columns[] = {
	COLUMN_OF_ROW("TIME", -8, NULL, cell__time_of_day, .when = &opt.time),
	EVENT(head.time_ns, "TIME(s)", -7, NULL, cell__elapsed, .decimals = 3,
	      .when = &opt.timestamp),
	EVENT(uid, "UID", -5, NULL, cell__unsigned, .when = &opt.uid),
	COLUMN_COMM("COMM"),
	COLUMN_PID("PID"),
	COLUMN_TID(NULL),
	EVENT(parent_comm, "PCOMM", -16, NULL, cell__text, .when = &opt.parent_name),
	EVENT(parent_tgid, "PPID", -7, "ppid", cell__unsigned),
	EVENT(cpu, "CPU", -4, NULL, cell__unsigned, .when = &opt.cpu),
	EVENT(result, "RET", 3, NULL, cell__signed),
	EVENT(parent_comm, NULL, 0, "pcomm", cell__text),
	EVENT(uid, NULL, 0, "uid", cell__unsigned),
	EVENT(cpu, NULL, 0, "cpu", cell__unsigned),
	EVENT(result, NULL, 0, "error", cell__call_error),
	COLUMN_OF_ROW("ARGS", 0, "argv", cell__exec_arguments, .context = &arguments),
	COLUMN_STACK(struct exec_event, "stack", &stacks),
	{},
};

static bool matches(const struct pattern *pattern, const char *text)
{
	return !regexec(&pattern->regex, text, 0, NULL, 0);
}

static int on_event(void *context, const void *record, size_t size)
{
	const struct exec_event *event = record;
	char line[EXEC_TEXT_BYTES + 1];

	if (opt.name.is_given && !matches(&opt.name, event->head.comm))
		return 0;
	exec_arguments__read(&arguments, event, 0);
	if (opt.line.is_given && !matches(&opt.line, exec_arguments__join(&arguments, line)))
		return 0;
	if (opt.max_arguments)
		exec_arguments__read(&arguments, event, opt.max_arguments);
	return events__print(*(struct events **)context, event);
}

static int trace(struct session *session, struct events_bpf bpf, struct execsnoop_config *config,
		 struct bpf_program *on_failure)
{
	struct events_plan plan = { .columns = columns,
				    .handler = on_event,
				    .tells_of_skips = true };

	*config = (struct execsnoop_config){ opt.uid_plus_one, (uint32_t)opt.parent_tgid };
	bpf_program__set_autoload(on_failure, opt.failures);
	return event_stacks__run(&stacks, session, bpf, plan);
}

static int run(void)
{
	OWNED(session) *session = session__new(&opt.session);

	if (!session)
		return -errno;
	return WITH_EVENT_SKELETON(
		session, execsnoop, &stacks,
		trace(session, EVENTS_BPF(skel), &skel->rodata->config, skel->progs.on_failure));
}

const struct cli execsnoop_tool = {
	.question = "Which programs are started, with what arguments?",
	.summary = "Show each program that is started, with its arguments.",
	.examples = "execsnoop                      every new program\n"
		    "execsnoop -xT                  failures too, with the time\n"
		    "execsnoop --unit cron -l backup   one service's, that mention a word\n"
		    "execsnoop --stacks -p 185 --children   which code starts them\n",
	.options = options,
	.run = run,
};
