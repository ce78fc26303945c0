/*
 * usage: misbooked MODE
 * A thread whose time the scheduler's accounts get wrong, on a CPU that it shares with two that
 * spin. It prints "ready", and starts the thread once it reads a line. After that one's end, it
 * prints its id, its life, CPU time and sleep in nanoseconds, and its switches.
 *
 *   moved      it works and sleeps by turns, and is moved to another CPU as each sleep begins
 *   preempted  it polls for children, which it does with its state set to sleeping
 */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/steady.h"

#define HOGS 2
#define SLEEPS 8
#define SLEEP_NS (100 * MS)
#define POLLED_CHILDREN 20
#define POLLING_NS (300 * MS)

static cpu_set_t allowed;
static atomic_int sleeps_begun;
static atomic_bool is_over;
static pid_t subject_tid;
static int64_t born_ns, life_ns, cpu_ns, slept_ns;
static long subject_switches;

static void *hog(void *unused)
{
	pin(pthread_self(), &allowed, 0);
	while (!is_over)
		spin(1000);
	return NULL;
}

static void work_and_sleep(void)
{
	for (int i = 0; i < SLEEPS; i++) {
		pin(pthread_self(), &allowed, 0);

		/* Only a thread that has had more than its share stays in the queue. */
		int64_t until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + (5 + i) * MS;

		while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
			spin(1000);
		sleeps_begun++;
		nap_ns(SLEEP_NS);
		slept_ns += SLEEP_NS;
	}
}

static void poll_for_children(void)
{
	pin(pthread_self(), &allowed, 0);
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < POLLING_NS) {
		for (int i = 0; i < 100; i++)
			waitpid(-1, NULL, WNOHANG);
	}
}

static void *subject(void *is_moved)
{
	struct rusage usage;

	subject_tid = gettid();
	if (is_moved)
		work_and_sleep();
	else
		poll_for_children();
	getrusage(RUSAGE_THREAD, &usage);
	subject_switches = usage.ru_nvcsw + usage.ru_nivcsw;
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	life_ns = clock_ns(CLOCK_MONOTONIC) - born_ns;
	is_over = true;
	return NULL;
}

static void move_as_it_sleeps(pthread_t thread)
{
	for (int i = 0; i < SLEEPS; i++) {
		while (sleeps_begun == i)
			continue;
		for (int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + MS / 2;
		     clock_ns(CLOCK_MONOTONIC) < until_ns;)
			continue;
		pin(thread, &allowed, 1);
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 2)
		errx(2, "usage: misbooked MODE");

	bool is_moved = strcmp(argv[1], "moved") == 0;

	for (int i = 0; i < POLLED_CHILDREN && !is_moved; i++) {
		if (fork() == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			_exit(pause());
		}
	}
	sched_getaffinity(0, sizeof(allowed), &allowed);
	pin(pthread_self(), &allowed, 1);
	meet_test("ready");
	for (int i = 0; i < HOGS; i++)
		pthread_create(&thread, NULL, hog, NULL);
	born_ns = clock_ns(CLOCK_MONOTONIC);
	if (pthread_create(&thread, NULL, subject, is_moved ? &is_moved : NULL))
		errx(1, "cannot start a thread");
	if (is_moved)
		move_as_it_sleeps(thread);
	pthread_join(thread, NULL);
	printf("%d %ld %ld %ld %ld", subject_tid, life_ns, cpu_ns, slept_ns, subject_switches);
	meet_test("");
	return 0;
}
