#include "libtrace/sys/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

/*
 * timeout(1) signals its child and then its whole group, and sudo relays what it gets, so one
 * request can arrive twice. The leader of our group gets longer, as it may be preempted between.
 */
#define ECHO_NS (20 * NSEC_PER_MSEC)
#define GROUP_LEADER_ECHO_NS NSEC_PER_SEC

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP };
static struct sigaction inherited[ARRAY_SIZE(ending_signals)], inherited_child;
static volatile sig_atomic_t first_signal;
static uint64_t first_ns;
static int wake_fd = -1;

static bool is_echo(int number, const siginfo_t *info)
{
	bool from_leader = info->si_code == SI_USER && info->si_pid == getpgrp();

	/* A terminal that closes sends SIGHUP twice, and systemd may send one after SIGTERM. */
	if (number == SIGHUP && first_signal != SIGINT &&
	    clock__monotonic_ns() - first_ns < ECHO_NS)
		return true;
	return number == first_signal &&
	       clock__monotonic_ns() - first_ns < (from_leader ? GROUP_LEADER_ECHO_NS : ECHO_NS);
}

static void on_signal(int number, siginfo_t *info, void *unused)
{
	int saved = errno;

	if (!first_signal) {
		first_ns = clock__monotonic_ns();
		first_signal = number;
		eventfd_write(wake_fd, 1);
	} else if (!is_echo(number, info)) {
		signal(number, SIG_DFL);
		raise(number);
	}
	errno = saved;
}

int signals__catch(void)
{
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART };

	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wake_fd < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		sigaddset(&action.sa_mask, ending_signals[i]);
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++) {
		sigaction(ending_signals[i], NULL, &inherited[i]);
		/* nohup means it. A shell ignores SIGINT in background jobs unasked. */
		if (ending_signals[i] != SIGHUP || inherited[i].sa_handler != SIG_IGN)
			sigaction(ending_signals[i], &action, NULL);
	}
	sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
	/* With SIGCHLD ignored, the command's exit status would be thrown away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inherited_child);
	return wake_fd;
}

int signals__received(void)
{
	return first_signal;
}

void signals__restore(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		sigaction(ending_signals[i], &inherited[i], NULL);
	sigaction(SIGCHLD, &inherited_child, NULL);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
}
