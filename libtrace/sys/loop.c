#include "libtrace/sys/loop.h"

#include <errno.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"

#define MAX_LATENESS_NS (30 * NSEC_PER_MSEC)

void loop__watch(struct loop *loop, int fd, short events, loop_handler *handler, void *context)
{
	VEC_PUSH(&loop->fds, (struct pollfd){ .fd = fd, .events = events });
	VEC_PUSH(&loop->sources,
		 (struct loop_source){ handler, context, .due_ns = LOOP_NO_DEADLINE });
}

void loop__forget(struct loop *loop, int fd)
{
	VEC_FOR_EACH(&loop->fds, watched) {
		if (watched->fd == fd)
			*watched = (struct pollfd){ .fd = -1 };
	}
}

void loop__every_after(struct loop *loop, uint64_t period_ns, const uint64_t *rest_end_ns,
		       loop_handler *handler, void *context)
{
	VEC_PUSH(&loop->fds, (struct pollfd){ .fd = -1 });
	VEC_PUSH(&loop->sources,
		 (struct loop_source){ handler, context, period_ns,
				       clock__monotonic_ns() + period_ns, rest_end_ns,
				       MIN(period_ns / 8, MAX_LATENESS_NS) });
}

void loop__every(struct loop *loop, uint64_t period_ns, loop_handler *handler, void *context)
{
	loop__every_after(loop, period_ns, NULL, handler, context);
}

void loop__sample_every(struct loop *loop, uint64_t period_ns, loop_handler *handler, void *context)
{
	loop__every(loop, period_ns, handler, context);
	loop->sources.items[loop->sources.count - 1].slack_ns = 0;
}

static uint64_t due_time(const struct loop_source *source)
{
	return source->rest_end_ns ? MAX(source->due_ns, *source->rest_end_ns) : source->due_ns;
}

uint64_t loop__next_wakeup(const struct loop *loop, uint64_t deadline_ns)
{
	uint64_t latest_ns = deadline_ns, wakeup_ns = 0;

	VEC_FOR_EACH(&loop->sources, source)
		latest_ns = MIN(latest_ns, due_time(source) + source->slack_ns);
	VEC_FOR_EACH(&loop->sources, source) {
		if (due_time(source) <= latest_ns)
			wakeup_ns = MAX(wakeup_ns, due_time(source));
	}
	return latest_ns == deadline_ns ? deadline_ns : wakeup_ns;
}

static int sleep_until(struct loop *loop, uint64_t deadline_ns)
{
	uint64_t now_ns = clock__monotonic_ns();
	struct timespec timeout = clock__from_ns(deadline_ns > now_ns ? deadline_ns - now_ns : 0);

	VEC_FOR_EACH(&loop->fds, watched)
		watched->revents = 0;
	if (ppoll(loop->fds.items, loop->fds.count,
		  deadline_ns == LOOP_NO_DEADLINE ? NULL : &timeout, NULL) < 0 &&
	    errno != EINTR)
		return log_errno(-errno, "cannot wait for events");
	return 0;
}

int loop__turn(struct loop *loop, uint64_t deadline_ns)
{
	/* poll() may overshoot by a thousandth, so a long sleep ends with a short one. */
	uint64_t now_ns = clock__monotonic_ns();

	if (deadline_ns != LOOP_NO_DEADLINE && deadline_ns > now_ns + 100 * NSEC_PER_MSEC)
		deadline_ns -= (deadline_ns - now_ns) / 64;

	int err = sleep_until(loop, loop__next_wakeup(loop, deadline_ns));

	now_ns = clock__monotonic_ns();
	/* By index: a handler may add sources. */
	for (size_t i = 0; i < loop->sources.count && err >= 0; i++) {
		struct loop_source *source = &loop->sources.items[i];

		if (due_time(source) <= now_ns)
			source->due_ns = now_ns + source->period_ns;
		else if (!loop->fds.items[i].revents)
			continue;
		err = source->handler(source->context);
	}
	return MIN(err, 0);
}

void loop__done(struct loop *loop)
{
	VEC_DONE(&loop->fds);
	VEC_DONE(&loop->sources);
}
