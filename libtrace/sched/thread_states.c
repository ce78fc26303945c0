#include "libtrace/sched/thread_states.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/sched/calls.h"
#include "libtrace/session/ring.h"
#include "libtrace/sys/timens.h"

#define RETIRE_PERIOD_NS (100 * NSEC_PER_MSEC)
#define FREEZER_CHECK_NS (50 * NSEC_PER_MSEC)
/* The checks get one part in this many of a CPU. */
#define FREEZER_CHECK_SHARE 200

struct thread_states {
	struct session *session;
	struct thread_states_bpf bpf;
	struct ring *departures;
	struct ledger ledger;
	int64_t top;
	uint64_t lost_threads;
	uint64_t ticked_ns;
	uint64_t next_freezer_check_ns;
};

static int on_departure(void *ledger, const void *record, size_t size)
{
	if (size >= sizeof(struct thread_reading))
		ledger__add(ledger, record);
	return 0;
}

static const char *name_service(void *session, uint64_t key)
{
	return session__service_label(session, key);
}

/* A tick behind, by when no sweep can still find the thread. */
static int retire(void *context)
{
	struct thread_states *states = context;

	if (!states->bpf.recording->end_ns)
		ledger__retire(&states->ledger, states->ticked_ns);
	states->ticked_ns = timens__kernel_now_ns();
	return 0;
}

static int read_threads(struct thread_states *states)
{
	OWNED_FILE FILE *file = iterator__open(states->bpf.read_threads);
	struct thread_reading reading;
	int result = file ? 1 : -errno;

	while (result > 0 && (result = iterator__read(file, &reading, sizeof(reading))) > 0)
		ledger__add(&states->ledger, &reading);
	/* Afterwards, for the threads that ended before the sweep reached them. */
	return result ? log_errno(result, "cannot list the threads")
		      : ring__drain(states->departures);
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
	struct thread_states *states = context;
	uint64_t now_ns = clock__monotonic_ns();

	if (now_ns < states->next_freezer_check_ns)
		return 0;

	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = iterator__run(states->bpf.find_frozen);

	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	states->next_freezer_check_ns = now_ns + cpu_ns * FREEZER_CHECK_SHARE;
	return err ? log_errno(err, "cannot list the threads") : 0;
}

/* The first sweep begins every thread's record, so that all of them cover the window's start. */
static int on_attached(void *context)
{
	struct thread_states *states = context;
	int err = read_threads(states);

	if (has_v1_freezer())
		session__every(states->session, FREEZER_CHECK_NS, find_frozen, states);
	return err;
}

static int on_started(void *context)
{
	struct thread_states *states = context;
	uint64_t start_ns = states->bpf.recording->start_ns;
	OWNED_VEC struct state_rows none = {};
	int err = read_threads(states);

	ledger__close(&states->ledger, start_ns, &none);
	session__every(states->session, RETIRE_PERIOD_NS, retire, states);
	return err;
}

static void warn_of_loss(struct thread_states *states)
{
	uint64_t lost = loss__read(states->bpf.loss, LOSS_EVENTS);

	if (lost > states->lost_threads)
		log_warn("lost the last moments of %" PRIu64
			 " threads: too many ended at once; name a narrower target",
			 lost - states->lost_threads);
	states->lost_threads = lost;
	if (session__is_last_report(states->session) &&
	    loss__read(states->bpf.loss, LOSS_THREAD_STATE))
		log_warn("some threads' time is missing for lack of room; name a narrower target");
}

static int report(void *context)
{
	struct thread_states *states = context;
	struct session_window span = session__window(states->session);
	OWNED_VEC struct state_rows rows = {};
	struct state_window window = { .start_ns = span.start_ns,
				       .end_ns = span.end_ns,
				       .grouping = states->ledger.grouping,
				       .rows = &rows,
				       .is_last = session__is_last_report(states->session),
				       .top = states->top,
				       .session = session__options(states->session) };
	int err = read_threads(states);

	if (err)
		return err;
	ledger__close(&states->ledger,
		      states->ledger.window_start_ns + (span.end_ns - span.start_ns), &rows);
	warn_of_loss(states);
	return outputs__write(session__outputs(states->session), &window);
}

static void release(void *context)
{
	struct thread_states *states = context;

	ledger__done(&states->ledger);
	free(states);
}

struct thread_states *thread_states__new(struct session *session, struct thread_states_bpf bpf,
					 enum state_grouping grouping, int64_t top)
{
	static const struct part part = {
		.attached = on_attached, .started = on_started, .report = report, .free = release
	};
	bool sees_locks = features__tracepoint_arguments("contention_begin") > 0;

	/* A kernel without BTF is reported when the load fails. */
	if (features__types() && !features__keeps_sched_info()) {
		errno = -log_error(
			-EOPNOTSUPP,
			"this kernel keeps no scheduler accounts; it needs /proc/PID/schedstat and CONFIG_FAIR_GROUP_SCHED");
		return NULL;
	}
	*bpf.call_kinds = native_call_kinds;
	bpf_program__set_autoload(bpf.on_lock_wait, sees_locks);
	bpf_program__set_autoload(bpf.on_lock_taken, sees_locks);

	struct thread_states *states = MEM_NEW(struct thread_states);

	states->session = session;
	states->bpf = bpf;
	states->top = top;
	states->ledger = (struct ledger){ .grouping = grouping,
					  .name_service = name_service,
					  .context = session };
	states->departures = ring__open(session, bpf.departures, on_departure, &states->ledger);
	return session__own(session, &part, states);
}
