#include "libtrace/stacks/runtime_scout.h"

#include <limits.h>
#include <string.h>
#include <sys/timerfd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/procinfo.h"

/* A command takes a while to become an interpreter, so it is looked at less and less often. */
#define FIRST_DELAY_NS (4 * NSEC_PER_MSEC)
#define LAST_DELAY_NS (4 * NSEC_PER_SEC)
/* A younger process may still be a launcher, or in the dynamic loader. */
#define SETTLED_NS NSEC_PER_SEC

/* Setting a timer also clears its readiness. */
static void set_timer(const struct runtime_scout *scout)
{
	struct itimerspec timer = {
		.it_value = clock__from_ns(scout->delay_ns <= LAST_DELAY_NS ? scout->delay_ns : 0)
	};

	timerfd_settime(scout->timer_fd, 0, &timer, NULL);
}

static int look_at_command(void *context)
{
	struct runtime_scout *scout = context;

	runtimes__meet_process(scout->runtimes, scout->command_tgid);
	scout->delay_ns *= 2;
	set_timer(scout);
	return 0;
}

void runtime_scout__look(const struct session *session, struct runtimes *runtimes)
{
	const struct target_options *targets = &session__options(session)->targets;

	VEC_FOR_EACH(&targets->tgids.ids, tgid)
		runtimes__meet_process(runtimes, *tgid);
	VEC_FOR_EACH(&targets->tids.ids, tid)
		runtimes__meet_process(runtimes, *tid);
	if (targets->command)
		runtimes__meet_process(runtimes, session__command_tgid(session));
	else if (targets->children || (!targets->tgids.ids.count && !targets->tids.ids.count))
		runtimes__meet_programs(runtimes);
}

/* A start-up script ends in `exec`, however long it takes. */
static bool is_shell(uint32_t tid)
{
	static const char *const shells[] = { "sh", "bash", "dash", "ksh", "zsh", "busybox" };
	OWNED_MEM char *link = mem__printf("/proc/%u/exe", tid);
	char program[PATH_MAX] = "";

	if (readlink(link, program, sizeof(program) - 1) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(shells); i++) {
		if (strcmp(basename(program), shells[i]) == 0)
			return true;
	}
	return false;
}

static bool meet_if_settled(const struct id_list *list, struct runtimes *runtimes)
{
	VEC_FOR_EACH(&list->ids, tid) {
		struct procinfo info;

		if (procinfo__read(*tid, &info) ||
		    clock__read_ns(CLOCK_BOOTTIME) < info.start_ns + SETTLED_NS || is_shell(*tid) ||
		    !runtimes__meet_process(runtimes, *tid))
			return false;
	}
	return true;
}

uint32_t runtime_scout__choose(const struct session *session, struct runtimes *runtimes)
{
	const struct target_options *targets = &session__options(session)->targets;
	bool is_closed =
		(targets->tgids.ids.count || targets->tids.ids.count) && !targets->children;

	if (is_closed && meet_if_settled(&targets->tgids, runtimes) &&
	    meet_if_settled(&targets->tids, runtimes))
		return runtimes__close_list(runtimes);
	return ALL_RUNTIMES;
}

int runtime_scout__start(struct runtime_scout *scout, struct session *session,
			 struct runtimes *runtimes)
{
	runtimes__publish_files(runtimes);
	if (!session__options(session)->targets.command) {
		runtime_scout__look(session, runtimes);
		return 0;
	}

	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	if (fd < 0)
		return log_errno(-errno, "cannot create a timer");
	*scout = (struct runtime_scout){ runtimes, session__command_tgid(session), fd,
					 FIRST_DELAY_NS };
	set_timer(scout);
	session__watch(session, fd, look_at_command, scout);
	return 0;
}

void runtime_scout__done(struct runtime_scout *scout)
{
	if (scout->delay_ns)
		close(scout->timer_fd);
}
