#include "libtrace/guard/guard.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

/* Each hang halves it. With the limits below, that bounds the delay that targets can cause. */
#define PATIENCE_NS (2 * NSEC_PER_SEC)
#define MAX_HALVINGS 3
/* Past this many hangs, every call for that process fails at once; and then for any process. */
#define MAX_HANGS_OF_PROCESS 4
#define MAX_ABANDONED 32

struct worker {
	sem_t asked, answered;
	void (*job)(void *data);
	void *data;
};

static struct worker *worker;
static size_t abandoned_count;
static uint32_t hung_tgids[MAX_ABANDONED];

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

/* Not from procinfo__read(), whose second file waits for a process in the middle of exec. */
static uint32_t tgid_of(uint32_t tid)
{
	OWNED_MEM char *path = mem__printf("/proc/%u/status", tid);
	OWNED_FILE FILE *status = fopen(path, "re");
	char line[256];

	while (status && fgets(line, sizeof(line), status)) {
		if (strncmp(line, "Tgid:", strlen("Tgid:")) == 0)
			return strtoul(line + strlen("Tgid:"), NULL, 10);
	}
	return tid;
}

static bool is_given_up(uint32_t tid)
{
	size_t hangs = 0;

	if (abandoned_count < MAX_HANGS_OF_PROCESS)
		return false;

	uint32_t tgid = tgid_of(tid);

	for (size_t i = 0; i < abandoned_count; i++)
		hangs += hung_tgids[i] == tgid;
	return hangs >= MAX_HANGS_OF_PROCESS || abandoned_count == MAX_ABANDONED;
}

int guard__call(uint32_t tid, void (*job)(void *data), void *data, size_t size)
{
	if (is_given_up(tid) || (!worker && start_worker()))
		return -ETIMEDOUT;

	uint64_t patience_ns = PATIENCE_NS >> MIN(abandoned_count, MAX_HALVINGS);
	struct timespec deadline = clock__from_ns(clock__monotonic_ns() + patience_ns);

	worker->job = job;
	worker->data = memcpy(mem__resize(worker->data, 1, size), data, size);
	sem_post(&worker->asked);
	while (sem_clockwait(&worker->answered, CLOCK_MONOTONIC, &deadline)) {
		if (errno != EINTR) {
			hung_tgids[abandoned_count++] = tgid_of(tid);
			worker = NULL;
			return -ETIMEDOUT;
		}
	}
	memcpy(data, worker->data, size);
	return 0;
}
