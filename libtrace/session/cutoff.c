#include "libtrace/session/cutoff.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/signals.h"
#include "libtrace/sys/procinfo.h"

#define NEVER UINT64_MAX
#define LOOK_NS (50 * NSEC_PER_MSEC)
#define PROGRESS_PERIOD_NS (500 * NSEC_PER_MSEC)
/* A write that has taken this long is waiting for its reader. */
#define STALL_NS (200 * NSEC_PER_MSEC)
#define GRACE_NS NSEC_PER_SEC
#define THREAD_STACK_BYTES (256 << 10)

struct cutoff {
	struct cutoff_plan plan;
	pthread_t thread;
	bool has_thread, has_detached_probes;
	int wake_fd;

	pthread_mutex_t lock; /* for changes of stage */
	_Atomic enum run_stage stage;
	_Atomic uint64_t entered_ns[STAGE_FINISHED + 1]; /* 0 for a stage that was left out */

	size_t exited; /* targets, which are waited for one after another */
	int exit_fd;
};

static void postpone_output(const struct cutoff *cutoff, bool on)
{
	VEC_FOR_EACH(&cutoff->plan.outputs->all, output)
		outlet__postpone(output__outlet(*output), on);
}

static uint64_t longest_stall_ns(const struct cutoff *cutoff)
{
	uint64_t longest_ns = 0;

	VEC_FOR_EACH(&cutoff->plan.outputs->all, output) {
		uint64_t stalled_ns = outlet__stalled_ns(output__outlet(*output));

		longest_ns = MAX(longest_ns, stalled_ns);
	}
	return longest_ns;
}

uint64_t cutoff__enter(struct cutoff *cutoff, enum run_stage stage)
{
	pthread_mutex_lock(&cutoff->lock);
	if (cutoff->stage < stage) {
		cutoff->entered_ns[stage] = clock__monotonic_ns();
		if (stage == STAGE_STOPPING)
			cutoff->plan.stop_recording(cutoff->plan.context,
						    cutoff->entered_ns[stage]);
		cutoff->stage = stage;
		/* A reader must not hold up the collecting, which has to precede the detaching. */
		postpone_output(cutoff, stage == STAGE_STOPPING);
		eventfd_write(cutoff->wake_fd, 1);
	}
	pthread_mutex_unlock(&cutoff->lock);
	return cutoff->entered_ns[stage];
}

uint64_t cutoff__now_ns(struct cutoff *cutoff, bool *ret_has_ended)
{
	pthread_mutex_lock(&cutoff->lock);

	uint64_t now_ns = cutoff->entered_ns[STAGE_STOPPING] ?: clock__monotonic_ns();

	*ret_has_ended = cutoff__has_come(cutoff);
	pthread_mutex_unlock(&cutoff->lock);
	return now_ns;
}

bool cutoff__has_come(const struct cutoff *cutoff)
{
	return cutoff->stage >= STAGE_STOPPING;
}

/* Also until the stage changes. With `watches`, also until a signal or a target's exit. */
static void sleep_until(struct cutoff *cutoff, uint64_t deadline_ns, bool watches)
{
	struct pollfd fds[] = { { .fd = cutoff->wake_fd, .events = POLLIN },
				{ .fd = cutoff->plan.signal_fd, .events = POLLIN },
				{ .fd = cutoff->exit_fd, .events = POLLIN } };
	uint64_t now_ns = clock__monotonic_ns();
	struct timespec timeout = clock__from_ns(deadline_ns > now_ns ? deadline_ns - now_ns : 0);
	eventfd_t changes;

	ppoll(fds, watches ? ARRAY_SIZE(fds) : 1, deadline_ns == NEVER ? NULL : &timeout, NULL);
	eventfd_read(cutoff->wake_fd, &changes);
}

static bool process_has_exited(struct cutoff *cutoff, uint32_t tgid)
{
	if (cutoff->exit_fd < 0)
		cutoff->exit_fd = (int)syscall(SYS_pidfd_open, tgid, 0);
	if (cutoff->exit_fd < 0)
		return errno == ESRCH;
	if (poll(&(struct pollfd){ .fd = cutoff->exit_fd, .events = POLLIN }, 1, 0) <= 0)
		return false;
	owned__close(&cutoff->exit_fd);
	return true;
}

static bool thread_has_exited(uint32_t tid)
{
	struct procinfo info;

	if (getpgid((pid_t)tid) < 0 && errno == ESRCH)
		return true;
	return procinfo__read(tid, &info) == 0 && info.has_exited;
}

static bool targets_have_exited(struct cutoff *cutoff)
{
	const struct target_options *targets = cutoff->plan.targets;
	bool are_threads = targets->tids.ids.count;
	const struct id_list *list = are_threads ? &targets->tids : &targets->tgids;
	const uint32_t *ids = targets->command ? &cutoff->plan.command_tgid : list->ids.items;
	size_t count = targets->command ? 1 : list->ids.count;

	/* Only the filter knows the descendants, and it ends the run after the last. */
	if (targets->children && !targets->command)
		return false;
	while (cutoff->exited < count &&
	       (are_threads ? thread_has_exited(ids[cutoff->exited])
			    : process_has_exited(cutoff, ids[cutoff->exited])))
		cutoff->exited++;
	return count && cutoff->exited == count;
}

static void detach_probes(struct cutoff *cutoff)
{
	if (cutoff->has_detached_probes || !cutoff->entered_ns[STAGE_LOADING])
		return;
	cutoff->has_detached_probes = true;
	cutoff->plan.detach_probes(cutoff->plan.context);
}

static void show_progress(struct cutoff *cutoff)
{
	static const char *const doing[] = { "preparing", "loading programs", "attaching probes" };
	uint64_t seconds =
		(clock__monotonic_ns() - cutoff->entered_ns[STAGE_PREPARING]) / NSEC_PER_SEC;

	pthread_mutex_lock(&cutoff->lock);
	if (cutoff->plan.shows_progress && seconds && cutoff->stage < STAGE_RECORDING)
		log_progress("%s, %" PRIu64 " s", doing[cutoff->stage], seconds);
	pthread_mutex_unlock(&cutoff->lock);
}

static void watch_start_up(struct cutoff *cutoff)
{
	uint64_t give_up_ns = NEVER;

	while (cutoff->stage < STAGE_RECORDING) {
		if (signals__received() && give_up_ns == NEVER)
			give_up_ns = clock__monotonic_ns() + GRACE_NS;
		if (signals__received() || targets_have_exited(cutoff))
			detach_probes(cutoff);
		pthread_mutex_lock(&cutoff->lock);
		/* Nothing has been recorded, and the kernel removes whatever is attached. */
		if (cutoff->stage < STAGE_RECORDING && clock__monotonic_ns() >= give_up_ns) {
			log_warn("interrupted before tracing began");
			_exit(1);
		}
		pthread_mutex_unlock(&cutoff->lock);
		show_progress(cutoff);
		if (cutoff->stage < STAGE_RECORDING)
			sleep_until(cutoff,
				    MIN(give_up_ns, clock__monotonic_ns() + PROGRESS_PERIOD_NS),
				    give_up_ns == NEVER);
	}
}

/* When the last of a count of reports is due. */
static uint64_t count_end_ns(const struct schedule *schedule, uint64_t start_ns)
{
	uint64_t end_ns;

	if (!schedule->count || !schedule->interval_ns ||
	    __builtin_mul_overflow(schedule->interval_ns, schedule->count, &end_ns) ||
	    __builtin_add_overflow(end_ns, start_ns, &end_ns))
		return NEVER;
	return end_ns;
}

static void watch_recording(struct cutoff *cutoff)
{
	const struct schedule *schedule = cutoff->plan.schedule;
	uint64_t start_ns = cutoff->entered_ns[STAGE_RECORDING];
	uint64_t end_ns = schedule->duration_ns ? start_ns + schedule__length_ns(schedule) : NEVER;
	uint64_t counted_ns = count_end_ns(schedule, start_ns);
	uint64_t thread_look_ns = cutoff->plan.targets->tids.ids.count ? STALL_NS : 0;

	while (cutoff->stage == STAGE_RECORDING) {
		uint64_t now_ns = clock__monotonic_ns();

		/* The main thread gets the first chance, so that a target's last moments count. */
		if (end_ns > now_ns + LOOK_NS && targets_have_exited(cutoff))
			end_ns = now_ns + LOOK_NS;
		/* A tool that is merely slower than its interval still gives every report. */
		if (signals__received() || now_ns >= end_ns ||
		    (now_ns >= counted_ns && longest_stall_ns(cutoff) >= STALL_NS)) {
			cutoff__enter(cutoff, STAGE_STOPPING);
			return;
		}

		uint64_t next_ns = MIN(end_ns, MAX(counted_ns, now_ns + LOOK_NS));

		sleep_until(cutoff,
			    thread_look_ns ? MIN(next_ns, now_ns + thread_look_ns) : next_ns,
			    end_ns > now_ns + LOOK_NS);
	}
}

static bool programs_are_needed(const struct cutoff *cutoff)
{
	enum run_stage stage = cutoff->stage;
	uint64_t stalled_ns = longest_stall_ns(cutoff);

	if (stage == STAGE_STOPPING)
		return stalled_ns < GRACE_NS;
	return stage == STAGE_REPORTING && !stalled_ns &&
	       clock__monotonic_ns() - cutoff->entered_ns[stage] < GRACE_NS;
}

static void *watch(void *context)
{
	struct cutoff *cutoff = context;

	watch_start_up(cutoff);
	watch_recording(cutoff);
	detach_probes(cutoff);
	while (programs_are_needed(cutoff))
		sleep_until(cutoff, clock__monotonic_ns() + LOOK_NS, false);
	cutoff->plan.detach_programs(cutoff->plan.context);
	return NULL;
}

struct cutoff *cutoff__new(const struct cutoff_plan *plan)
{
	struct cutoff *cutoff = MEM_NEW(struct cutoff);
	pthread_attr_t attributes;
	sigset_t all;

	cutoff->plan = *plan;
	cutoff->exit_fd = -1;
	cutoff->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	cutoff->entered_ns[STAGE_PREPARING] = clock__monotonic_ns();
	pthread_mutex_init(&cutoff->lock, NULL);
	VEC_FOR_EACH(&plan->outputs->all, output)
		outlet__make_interruptible(output__outlet(*output));
	log_postpone(true);

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	/* At a limit on tasks, the run still ends whenever the main thread gets there. */
	cutoff->has_thread = cutoff->wake_fd >= 0 &&
			     pthread_create(&cutoff->thread, &attributes, watch, cutoff) == 0;
	pthread_attr_destroy(&attributes);
	return cutoff;
}

void cutoff__free(struct cutoff *cutoff)
{
	if (!cutoff)
		return;
	cutoff__enter(cutoff, STAGE_FINISHED);
	if (cutoff->has_thread)
		pthread_join(cutoff->thread, NULL);
	else
		watch(cutoff);
	log_postpone(false);
	owned__close(&cutoff->wake_fd);
	owned__close(&cutoff->exit_fd);
	free(cutoff);
}
