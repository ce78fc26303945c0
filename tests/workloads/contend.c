/*
 * usage: contend MODE THREADS AMOUNT
 * Threads that wait for a CPU. It prints "ready", works once it reads a line, prints "done", and
 * stays until the end of its input. So its schedstat files can be read before and after.
 *
 *   hog      all spin on one CPU, each for AMOUNT ms of CPU time
 *   migrate  the same, while the main thread moves them from CPU to CPU
 *   pingpong a byte goes round the threads AMOUNT times
 *   nap      each sleeps briefly AMOUNT times
 *   churn    short-lived threads, THREADS at a time, until killed
 *   relay    the same, with no pause
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/steady.h"

#define STACK_BYTES (256 * 1024)

struct worker {
	pthread_t thread;
	long index;
	int pipe[2];
	atomic_bool is_done;
};

static const char *mode;
static long thread_count, amount;
static struct worker *workers;
static pthread_barrier_t gate;
static atomic_long finished;
static cpu_set_t allowed;

static int is_mode(const char *name)
{
	return strcmp(mode, name) == 0;
}

static void pass_byte(const struct worker *self)
{
	int next = workers[(self->index + 1) % thread_count].pipe[1];
	char byte = 0;

	for (long i = 0; i < amount; i++) {
		if ((self->index == 0 && write(next, &byte, 1) != 1) ||
		    read(self->pipe[0], &byte, 1) != 1 ||
		    (self->index != 0 && write(next, &byte, 1) != 1))
			err(1, "pipe");
	}
}

static void *work(void *self)
{
	if (is_mode("hog") || is_mode("migrate"))
		pin(pthread_self(), &allowed, 0);
	pthread_barrier_wait(&gate);
	if (is_mode("pingpong"))
		pass_byte(self);
	else if (is_mode("nap"))
		for (long i = 0; i < amount; i++)
			usleep(1000);
	else
		while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < amount * MS)
			spin(20000);
	((struct worker *)self)->is_done = true;
	finished++;
	for (;;)
		pause();
	return NULL;
}

static void *return_at_once(void *unused)
{
	return NULL;
}

static void start_threads(void *(*function)(void *))
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	for (long i = 0; i < thread_count; i++) {
		workers[i].index = i;
		if ((is_mode("pingpong") && pipe(workers[i].pipe)) ||
		    pthread_create(&workers[i].thread, &small, function, &workers[i]))
			errx(1, "cannot start thread %ld", i);
	}
}

static void churn(void)
{
	for (;;) {
		start_threads(return_at_once);
		for (long i = 0; i < thread_count; i++)
			pthread_join(workers[i].thread, NULL);
		if (is_mode("churn"))
			usleep(1000);
	}
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: contend MODE THREADS AMOUNT");
	mode = argv[1];
	thread_count = strtol(argv[2], NULL, 10);
	amount = strtol(argv[3], NULL, 10);
	workers = calloc(thread_count, sizeof(*workers));
	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (is_mode("churn") || is_mode("relay"))
		churn();

	pthread_barrier_init(&gate, NULL, thread_count + 1);
	start_threads(work);
	meet_test("ready");
	pthread_barrier_wait(&gate);
	for (long turn = 1; finished < thread_count; turn++) {
		usleep(20000);
		for (long i = 0; i < thread_count && is_mode("migrate"); i++) {
			if (!workers[i].is_done)
				pin(workers[i].thread, &allowed, turn);
		}
	}
	meet_test("done");
	return 0;
}
