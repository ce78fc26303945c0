#include "libtrace/sched/state_report.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/kern/loss.h"
#include "libtrace/kern/object.h"
#include "libtrace/session/ring.h"
#include "libtrace/sched/calls.h"
#include "libtrace/sched/state_format.h"
#include "libtrace/sys/host.h"
#include "libtrace/io/terminal.h"

#define TERMINAL_ROWS 20
#define FREEZER_CHECK_NS (50 * NSEC_PER_MSEC)
/* The checks get one part in this many of a CPU. */
#define FREEZER_CHECK_SHARE 200

struct run {
	struct session *session;
	const struct bpf_object *object;
	const struct state_options *options;
	struct ring *departures;
	struct ledger ledger;
	uint64_t lost_threads;
	uint64_t next_freezer_check_ns;
};

static void run__done(struct run *run)
{
	ring__free(run->departures);
	ledger__done(&run->ledger);
}

static int on_departure(void *ledger, const void *record, size_t size)
{
	if (size >= sizeof(struct thread_reading))
		ledger__add(ledger, record);
	return 0;
}

static int read_threads(struct run *run)
{
	OWNED_FILE FILE *file = iterator__open(run->object, "read_threads");
	struct thread_reading reading;
	int result = file ? 1 : -errno;

	while (result > 0 && (result = iterator__read(file, &reading, sizeof(reading))) > 0)
		ledger__add(&run->ledger, &reading);
	/* Afterwards, for the threads that ended before the sweep reached them. */
	return result ? log_errno(result, "cannot list the threads") : ring__drain(run->departures);
}

static bool has_v1_freezer(void)
{
	OWNED_FILE FILE *file = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX], controllers[256];

	while (file && fgets(line, sizeof(line), file)) {
		if (sscanf(line, "%*[0-9]:%255[^:]", controllers) == 1 &&
		    strstr(controllers, "freezer"))
			return true;
	}
	return false;
}

static int find_frozen(void *context)
{
	struct run *run = context;
	uint64_t now_ns = clock__monotonic_ns();

	if (now_ns < run->next_freezer_check_ns)
		return 0;

	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = iterator__run(run->object, "find_frozen");

	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	run->next_freezer_check_ns = now_ns + cpu_ns * FREEZER_CHECK_SHARE;
	return err ? log_errno(err, "cannot list the threads") : 0;
}

/* The first sweep begins every thread's record, so that all of them cover the window's start. */
static int on_attached(void *context)
{
	struct run *run = context;

	run->departures = ring__new(run->session, object__map_fd(run->object, "departures"),
				    on_departure, &run->ledger);
	if (!run->departures)
		return -errno;

	int err = read_threads(run);

	return err || !has_v1_freezer()
		       ? err
		       : session__every(run->session, FREEZER_CHECK_NS, find_frozen, run);
}

static int on_started(void *context)
{
	struct run *run = context;
	uint64_t start_ns = OBJECT_GLOBAL(run->object, struct recording, "recording")->start_ns;
	OWNED_VEC struct state_rows none = {};
	int err = read_threads(run);

	ledger__close(&run->ledger, start_ns, false, &none);
	return err;
}

/* 0 if it is not a terminal. */
static unsigned int terminal_columns(const struct output *output)
{
	return output__is_stdout(output) && isatty(STDOUT_FILENO) ? terminal__size().columns : 0;
}

static void print_text(const struct run *run, const struct state_window *window)
{
	const struct session_options *options = session__options(run->session);
	struct output *output = session__output(run->session);
	struct state_style style = { .columns = terminal_columns(output) };
	FILE *out = output__stream(output);

	if (run->options->top != STATES_TOP_DEFAULT)
		style.max_rows = (size_t)run->options->top;
	else if (style.columns)
		style.max_rows = TERMINAL_ROWS;
	timestamp__begin_report(window->end_ns, options->schedule.timestamp, out);
	states__print_text(window, &style, out);
	if (style.columns && window->rows->count && session__is_last_report(run->session))
		states__print_next_step(window, &options->targets, out);
}

static void warn_of_loss(struct run *run)
{
	uint64_t lost = loss__read(loss__of(run->object), LOSS_EVENTS);

	if (lost > run->lost_threads)
		log_warn("lost the last moments of %" PRIu64
			 " threads: too many ended at once; name a narrower target",
			 lost - run->lost_threads);
	run->lost_threads = lost;
	if (session__is_last_report(run->session) &&
	    loss__read(loss__of(run->object), LOSS_THREAD_STATE))
		log_warn("some threads' time is missing for lack of room; name a narrower target");
}

static int report(struct run *run)
{
	struct session_window span = session__window(run->session);
	struct output *output = session__output(run->session);
	OWNED_VEC struct state_rows rows = {};
	struct state_window window = { host__name(), span.start_ns, span.end_ns,
				       run->options->by_thread, &rows };
	int err = read_threads(run);

	if (err)
		return err;
	ledger__close(&run->ledger, run->ledger.window_start_ns + (span.end_ns - span.start_ns),
		      window.by_thread, &rows);
	warn_of_loss(run);
	if (output__format(output) == FORMAT_JSON)
		states__print_json(&window, output__stream(output));
	else
		print_text(run, &window);
	return 0;
}

static int configure(const struct bpf_object *object)
{
	bool sees_locks = features__tracepoint_arguments("contention_begin") > 0;

	/* A kernel without BTF is reported when the load fails. */
	if (features__types() && !features__keeps_sched_info())
		return log_error(
			-EOPNOTSUPP,
			"this kernel keeps no scheduler accounts; it needs /proc/PID/schedstat and CONFIG_FAIR_GROUP_SCHED");
	*OBJECT_GLOBAL(object, struct call_kinds, "call_kinds") = native_call_kinds;
	object__enable_program(object, "on_lock_wait", sees_locks);
	object__enable_program(object, "on_lock_taken", sees_locks);
	return 0;
}

int state_report__run(struct session *session, const struct bpf_object *object,
		      const struct state_options *options)
{
	static const struct session_hooks hooks = { .attached = on_attached,
						    .started = on_started };
	__attribute__((cleanup(run__done))) struct run run = { session, object,
							       .options = options };
	const struct session_options *chosen = session__options(session);
	OWNED_MEM char *targets = targets__describe(&chosen->targets, IDS_PLAIN);
	OWNED_MEM char *banner =
		mem__printf("Tracing thread states of %s... Hit Ctrl-C to end.", targets);

	session__hook(session, &hooks, &run);

	int err = configure(object) ?: session__start(session, banner);

	while (!err && (err = session__wait(session)) > 0)
		err = report(&run);
	return session__finish(session, err);
}
