/* syscount: how often each system call is made, how it fails, and how long it takes. */
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/hist/call_counts.h"
#include "libtrace/sys/syscall_names.h"
#include "libtrace/target/descendants.h"

#include "syscount.skel.h"

static struct session_options session_options = { .output.writers = call_count_writers };
static struct syscount_config config;
static struct call_style style = { .config = &config };
static int64_t parent_tgid, shared_rows;
static bool lists;

static const char *set_errno(const struct cli_option *row, const char *value)
{
	config.error = errno__number(value);
	return config.error ? NULL : "an error's name or number, such as ENOENT or 2";
}

static const char *set_syscall(const struct cli_option *row, const char *value)
{
	config.number_plus_one = syscall__number(value) + 1;
	return config.number_plus_one ? NULL : "a name that --list gives";
}

static const struct cli_option options[] = {
	CLI_FLAG('x', "failures", &config.only_failed, "only calls that fail"),
	CLI_OPTION('e', "errno", "ERROR", set_errno, NULL, "only calls that fail with this"),
	CLI_OPTION(0, "syscall", "NAME", set_syscall, NULL, "only this call"),
	CLI_RANGE('c', "ppid", "PID", &parent_tgid, 1, INT32_MAX, "only this parent's children"),
	CLI_FLAG('l', "list", &lists, "list the calls' names, and trace nothing"),
	CLI_HEADING("Output"),
	CLI_DURATION('i', "interval", &session_options.schedule.interval_ns,
		     "time between reports (one, at the end)"),
	CLI_DURATION('d', "duration", &session_options.schedule.duration_ns,
		     "how long to trace, such as 0.5, 30 or 5m (until Ctrl-C)"),
	CLI_FLAG('L', "latency", &config.is_timed, "add the time in each call, and sort by it"),
	CLI_FLAG('m', "milliseconds", &style.in_milliseconds, "show that time in ms (us)"),
	CLI_FLAG('P', "process", &config.by_process, "a row for each process, not each call"),
	CLI_RANGE('T', "top", "N", &style.top, 1, INT32_MAX, "rows to show (10; all in JSON)"),
	OPT_JSON(&session_options.output),
	OPTS_OUTPUT(&session_options.output),
	OPTS_LABELS(&session_options.labels),
	CLI_RANGE(0, "hash-storage-size", "N", &shared_rows, 1, 1 << 22,
		  "rows that the kernel can hold in an interval"),
	OPTS_TARGET(&session_options.targets, 't', 0),
	OPTS_SESSION(&session_options),
	{},
};

struct counter {
	struct session *session;
	struct hist_collector *collector;
	const struct bpf_program *on_call, *on_return;
	uint64_t skipped;
	bool has_calls;
};

static int on_report(void *self)
{
	struct counter *counter = self;
	struct outputs *outputs = session__outputs(counter->session);
	uint64_t skipped =
		loss__skipped_runs(counter->on_call) + loss__skipped_runs(counter->on_return);
	OWNED_INTERVAL struct hist_interval interval = {};
	int err = hist_collector__take(counter->collector, &interval);

	if (err)
		return err;

	struct call_counts counts = { &style, &session_options.labels,
				      session__window(counter->session),
				      .lost = interval.without_room + interval.unpaired,
				      .skipped = skipped - counter->skipped };

	counter->skipped = skipped;
	counter->has_calls |= interval.groups.count > 0;
	if (session_options.labels.per_service)
		hist_interval__merge_services(&interval, counter->session);
	call_counts__gather(&counts, &interval, counter->session);
	err = outputs__write(outputs, &counts) ?: outputs__flush(outputs);
	call_counts__done(&counts);
	if (err)
		return err;
	hist_collector__warn_of_loss(counter->collector, &interval);
	if (counts.skipped)
		log_warn("up to %" PRIu64 " calls are in no count: the kernel skipped so many runs "
			 "of a program that was already running on their CPU",
			 counts.skipped);
	if (!counter->has_calls && session__is_last_report(counter->session))
		descendants__explain_nothing(&session_options.targets, "no calls were seen");
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int list_names(void)
{
	OWNED_VEC VEC(const char *) names = {};

	for (int number = 0; number < SYSCALL_NUMBERS; number++) {
		if (syscall__name(number))
			VEC_PUSH(&names, syscall__name(number));
	}
	VEC_SORT(&names, compare_names);
	for (size_t i = 0; i < names.count; i++)
		printf(i % 4 == 3 || i + 1 == names.count ? "%s\n" : "%-24s ", names.items[i]);
	return 0;
}

static char *make_banner(void)
{
	const char *failed = config.only_failed || config.error ? "failed " : "";
	const struct schedule *schedule = &session_options.schedule;
	char text[48];
	const char *end =
		schedule->duration_ns ? schedule__describe(schedule, text) : "... Ctrl+C to quit.";

	if (config.number_plus_one)
		return mem__printf("Tracing %ssyscall '%s'%s", failed,
				   syscall__name(config.number_plus_one - 1), end);
	return mem__printf("Tracing %ssyscalls, printing top %" PRId64 "%s", failed,
			   style.top ?: 10, end);
}

static int run(void)
{
	if (lists)
		return list_names();

	static const struct part part = { .report = on_report };
	OWNED_MEM char *banner = make_banner();
	OWNED(session) *session = session__new(&session_options);
	struct syscount_bpf *skel = session ? SESSION_OPEN(session, syscount_bpf) : NULL;

	if (!skel)
		return -errno;
	config.parent_tgid = (uint32_t)parent_tgid;
	skel->rodata->config = config;
	bpf_program__set_autoload(skel->progs.on_call, config.is_timed);
	if (!config.is_timed)
		bpf_map__set_max_entries(skel->maps.thread_hash, 1);

	bool has_many_rows = config.by_process || session_options.labels.per_service;
	struct counter counter = {
		session,
		hist_collector__new(session, HIST_BPF(skel),
				    has_many_rows ? HIST_MANY_GROUPS : HIST_FEW_GROUPS,
				    (uint32_t)shared_rows),
		.on_call = skel->progs.on_call,
		.on_return = skel->progs.on_return,
	};

	session__own(session, &part, &counter);
	return session__run(session, banner);
}

const struct cli syscount_tool = {
	.question = "Which system calls are made, fail or take the time?",
	.summary = "Count system calls, with their errors and their time.",
	.examples = "syscount -d 5                  the commonest calls, over five seconds\n"
		    "syscount -P -i 1               who makes them, every second\n"
		    "syscount -L -p 185             where one process's time in calls goes\n"
		    "syscount -x -- make            what fails in a command\n",
	.options = options,
	.run = run,
};
