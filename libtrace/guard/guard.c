#include "libtrace/guard/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"

/* Each hang that counts halves it. With the limits below, that bounds what targets can delay. */
#define PATIENCE_NS (2 * NSEC_PER_SEC)
#define MAX_HALVINGS 3
/* A thread is left alone for so long after a hang. Its siblings may yet be readable. */
#define REST_NS NSEC_PER_SEC
/* A hang counts until its call has returned, and for at least this long. */
#define GRUDGE_NS (30 * NSEC_PER_SEC)
/* While this many count, every call for that process fails at once; and then for any process. */
#define MAX_HANGS_OF_PROCESS 4
#define MAX_HANGS 32

/* The first that has no hang against it takes the calls. */
static struct worker {
	bool is_running;
	sem_t asked, answered;
	void (*job)(void *data);
	void *data;
	uint64_t hung_ns; /* or 0 */
	uint32_t hung_tid, hung_tgid;
} workers[MAX_HANGS];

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

static int start_worker(struct worker *fresh)
{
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
		fresh->is_running = true;
	}
	return err;
}

/* Not from procinfo__read(), whose second file waits for a process in the middle of exec. */
static uint32_t tgid_of(uint32_t tid)
{
	OWNED_MEM char *path = mem__printf("/proc/%u/status", tid);
	OWNED_COUNTERS struct counters status = {};

	counters__read(&status, AT_FDCWD, path, COUNTERS_NAMED);

	const struct counter_row *row = counters__find(&status, "Tgid");

	return row ? (uint32_t)row->values[0] : tid;
}

/* Signal 0 is not sent, and this is far cheaper than tgid_of(). */
static bool is_thread_of(uint32_t tgid, uint32_t tid)
{
	return tgid == tid || tgkill((pid_t)tgid, (pid_t)tid, 0) == 0 || errno == EPERM;
}

/* NULL if that thread is not to be asked now. */
static struct worker *choose_worker(uint32_t tid, uint64_t now_ns, size_t *ret_hangs)
{
	struct worker *chosen = NULL;
	size_t own_hangs = 0;

	for (struct worker *worker = workers; worker < workers + MAX_HANGS; worker++) {
		if (worker->hung_ns && now_ns > worker->hung_ns + GRUDGE_NS &&
		    sem_trywait(&worker->answered) == 0)
			worker->hung_ns = 0;
		if (!worker->hung_ns) {
			chosen = chosen ?: worker;
			continue;
		}
		++*ret_hangs;
		own_hangs += is_thread_of(worker->hung_tgid, tid);
		if (own_hangs == MAX_HANGS_OF_PROCESS ||
		    (worker->hung_tid == tid && now_ns < worker->hung_ns + REST_NS))
			return NULL;
	}
	return chosen;
}

int guard__call(uint32_t tid, void (*job)(void *data), void *data, size_t size)
{
	size_t hangs = 0;
	struct worker *worker = choose_worker(tid, clock__monotonic_ns(), &hangs);

	if (!worker || (!worker->is_running && start_worker(worker)))
		return -ETIMEDOUT;

	uint64_t patience_ns = PATIENCE_NS >> MIN(hangs, MAX_HALVINGS);
	struct timespec deadline = clock__from_ns(clock__monotonic_ns() + patience_ns);

	worker->job = job;
	worker->data = memcpy(mem__resize(worker->data, 1, size), data, size);
	sem_post(&worker->asked);
	while (sem_clockwait(&worker->answered, CLOCK_MONOTONIC, &deadline)) {
		if (errno != EINTR) {
			worker->hung_ns = clock__monotonic_ns();
			worker->hung_tid = tid;
			worker->hung_tgid = tgid_of(tid);
			return -ETIMEDOUT;
		}
	}
	memcpy(data, worker->data, size);
	return 0;
}
