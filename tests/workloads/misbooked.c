/*
 * usage: misbooked MODE
 * A thread whose time the scheduler's accounts get wrong. It prints "ready", and starts the thread
 * once it reads a line. After that one's end, it prints its id, its life, CPU time and sleep in
 * nanoseconds, and its switches.
 *
 *   moved      it is moved to another CPU as each of its sleeps begins
 *   preempted  beside two that spin, it polls for children, with its state set to sleeping
 */
#include <err.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/steady.h"

#define HOGS 2
#define SLEEPS 12
#define SLEEP_NS (50 * MS)
#define LEAD_NS (MS / 2)
#define POLLED_CHILDREN 300
#define POLLING_NS (300 * MS)

static cpu_set_t allowed;
static atomic_bool is_over;
static sem_t wants_move, has_read_clocks;
static pthread_t subject_thread;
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

/* A batch thread preempts nobody, so it runs when the subject has gone to sleep. */
static void *mover(void *unused)
{
	pin(pthread_self(), &allowed, 0);
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
	while (sem_wait(&wants_move) == 0)
		pin(subject_thread, &allowed, 1);
	return NULL;
}

/* A sleeper stays in the queue if it has run ahead of another thread there. */
static void work_and_sleep(void)
{
	for (int i = 0; i < SLEEPS; i++) {
		pin(pthread_self(), &allowed, 0);
		sem_post(&wants_move);
		for (int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + LEAD_NS;
		     clock_ns(CLOCK_MONOTONIC) < until_ns;)
			continue;
		nap_ns(SLEEP_NS);
		slept_ns += SLEEP_NS;
	}
}

static void poll_for_children(void)
{
	pin(pthread_self(), &allowed, 0);
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < POLLING_NS) {
		for (int i = 0; i < 20; i++)
			waitpid(-1, NULL, WNOHANG);
	}
}

static void *subject(void *is_moved)
{
	struct rusage usage;

	subject_thread = pthread_self();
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
	sem_post(&has_read_clocks);
	if (!is_moved)
		pause(); /* an exit would take CPU time that the clocks have not seen */
	return NULL;
}

static int pause_until_orphaned(void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pause();
}

static void start_children(void)
{
	static char stacks[POLLED_CHILDREN][16384] __attribute__((aligned(16)));

	for (int i = 0; i < POLLED_CHILDREN; i++) {
		if (clone(pause_until_orphaned, stacks[i] + sizeof(stacks[i]), CLONE_VM | SIGCHLD,
			  NULL) < 0)
			err(1, "clone");
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 2)
		errx(2, "usage: misbooked MODE");

	bool is_moved = strcmp(argv[1], "moved") == 0;

	if (!is_moved)
		start_children();
	sched_getaffinity(0, sizeof(allowed), &allowed);
	sem_init(&wants_move, 0, 0);
	sem_init(&has_read_clocks, 0, 0);
	if (is_moved)
		pthread_create(&thread, NULL, mover, NULL);
	meet_test("ready");
	for (int i = 0; i < HOGS && !is_moved; i++)
		pthread_create(&thread, NULL, hog, NULL);
	born_ns = clock_ns(CLOCK_MONOTONIC);
	if (pthread_create(&thread, NULL, subject, is_moved ? &is_moved : NULL))
		errx(1, "cannot start a thread");
	sem_wait(&has_read_clocks);
	printf("%d %ld %ld %ld %ld", subject_tid, life_ns, cpu_ns, slept_ns, subject_switches);
	meet_test("");
	return 0;
}
