#include "libtrace/sys/guard.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"

#define PATIENCE_NS (2 * NSEC_PER_SEC)
/* Past this many hangs every call fails at once, which bounds the delay that targets can cause. */
#define MAX_ABANDONED 4

struct worker {
	sem_t asked, answered;
	void (*job)(void *data);
	void *data;
};

static struct worker *worker;
static size_t abandoned_count;

static void *work(void *context)
{
	struct worker *self = context;

	for (;;) {
		if (sem_wait(&self->asked))
			continue;
		self->job(self->data);
		sem_post(&self->answered);
	}
	return NULL;
}

static int start_worker(void)
{
	static struct worker workers[MAX_ABANDONED];
	struct worker *fresh = &workers[abandoned_count];
	sigset_t all, before;
	pthread_t thread;

	sem_init(&fresh->asked, 0, 0);
	sem_init(&fresh->answered, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int err = -pthread_create(&thread, NULL, work, fresh);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err) {
		pthread_detach(thread);
		worker = fresh;
	}
	return err;
}

int guard__call(void (*job)(void *data), void *data, size_t size)
{
	if (!worker && (abandoned_count == MAX_ABANDONED || start_worker()))
		return -ETIMEDOUT;

	struct timespec deadline = clock__from_ns(clock__monotonic_ns() + PATIENCE_NS);

	worker->job = job;
	worker->data = memcpy(mem__resize(worker->data, 1, size), data, size);
	sem_post(&worker->asked);
	while (sem_clockwait(&worker->answered, CLOCK_MONOTONIC, &deadline)) {
		if (errno != EINTR) {
			abandoned_count++;
			worker = NULL;
			return -ETIMEDOUT;
		}
	}
	memcpy(data, worker->data, size);
	return 0;
}
