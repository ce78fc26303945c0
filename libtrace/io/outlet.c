#include "libtrace/io/outlet.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

#define MAX_BACKLOG_BYTES (4 << 20)
#define MAX_INTERRUPTS 20

/* Only writes may be interrupted. O_NONBLOCK would also affect whoever shares the descriptor. */
static void mask_interrupts(int how)
{
	sigset_t interrupts;

	sigemptyset(&interrupts);
	sigaddset(&interrupts, SIGURG);
	pthread_sigmask(how, &interrupts, NULL);
}

static void on_interrupt(int number)
{
}

void outlet__make_interruptible(struct outlet *outlet)
{
	mask_interrupts(SIG_BLOCK);
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
	outlet->writer = pthread_self();
	outlet->is_interruptible = true;
}

/* Returns how much was written. */
static size_t write_out(struct outlet *outlet, const char *data, size_t size, bool may_postpone)
{
	size_t done = 0;

	if (!size)
		return 0;
	outlet->writing_since_ns = clock__monotonic_ns();
	if (outlet->is_interruptible)
		mask_interrupts(SIG_UNBLOCK);
	while (done < size && !outlet->write_errno && !(may_postpone && outlet->postpones)) {
		ssize_t written = write(outlet->fd, data + done, size - done);

		if (written >= 0)
			done += written;
		else if (errno == EAGAIN) /* whoever shares the descriptor made it non-blocking */
			poll(&(struct pollfd){ .fd = outlet->fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			outlet->write_errno = errno;
	}
	if (outlet->is_interruptible)
		mask_interrupts(SIG_BLOCK);
	outlet->writing_since_ns = 0;
	return done;
}

int outlet__write(struct outlet *outlet, const char *data, size_t size)
{
	__typeof__(outlet->backlog) *backlog = &outlet->backlog;
	bool may_postpone = backlog->count + size <= MAX_BACKLOG_BYTES;
	size_t done = write_out(outlet, backlog->items, backlog->count, may_postpone);

	backlog->count -= done;
	if (done)
		memmove(backlog->items, backlog->items + done, backlog->count);
	done = backlog->count ? 0 : write_out(outlet, data, size, may_postpone);
	if (done < size && !outlet->write_errno) {
		VEC_RESERVE(backlog, size - done);
		memcpy(backlog->items + backlog->count, data + done, size - done);
		backlog->count += size - done;
	}
	return -outlet->write_errno;
}

int outlet__drain(struct outlet *outlet)
{
	write_out(outlet, outlet->backlog.items, outlet->backlog.count, false);
	outlet->backlog.count = 0;
	return -outlet->write_errno;
}

void outlet__done(struct outlet *outlet)
{
	VEC_DONE(&outlet->backlog);
}

void outlet__postpone(struct outlet *outlet, bool on)
{
	outlet->postpones = on;
	/* A signal that comes just before write() is spent, so there may have to be another. */
	for (int i = 0; i < MAX_INTERRUPTS && outlet->postpones && outlet->writing_since_ns; i++) {
		pthread_kill(outlet->writer, SIGURG);
		usleep(1000);
	}
}

uint64_t outlet__stalled_ns(const struct outlet *outlet)
{
	uint64_t since_ns = outlet->writing_since_ns;

	return since_ns ? clock__monotonic_ns() - since_ns : 0;
}
