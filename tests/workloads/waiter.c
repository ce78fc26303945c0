/* Waits of known kinds and lengths, in step with a test. usage: waiter SCENE [COUNT] */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/steady.h"

static sem_t first_cue, second_cue;

static void start_thread(void *(*body)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, (size_t)128 * 1024);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	while (pthread_create(&thread, &attributes, body, NULL))
		sched_yield();
}

FRAME static void *hung_throughout(void *unused)
{
	pause();
	return NULL;
}

FRAME static void *hung_at_end(void *unused)
{
	pause();
	return NULL;
}

FRAME static void *hangs_on_first_cue(void *unused)
{
	sem_wait(&first_cue);
	hung_at_end(NULL);
	NO_TAIL_CALL();
	return NULL;
}

FRAME static void *hung_at_start(void *unused)
{
	sem_wait(&second_cue);
	return NULL;
}

static void edges(void)
{
	start_thread(hung_throughout);
	start_thread(hangs_on_first_cue);
	start_thread(hung_at_start);
	meet_test("ready");
	sem_post(&first_cue);
	meet_test("first");
	sem_post(&second_cue);
	meet_test("second");
}

#define DEFINE_NAP(name, length_ns)                                                                \
	FRAME static int64_t name(void)                                                            \
	{                                                                                          \
		return nap_ns(length_ns);                                                          \
	}
DEFINE_NAP(nap_20us, 20000)
DEFINE_NAP(nap_60us, 60000)
DEFINE_NAP(nap_1ms, MS)
DEFINE_NAP(nap_10ms, 10 * MS)
DEFINE_NAP(nap_50ms, 50 * MS)
DEFINE_NAP(nap_100ms, 100 * MS)

/* Prints how long each nap took. */
static void lengths(long rounds)
{
	meet_test("ready");
	for (long i = 0; i < rounds; i++) {
		long long one = nap_1ms(), ten = nap_10ms(), hundred = nap_100ms();

		printf("%lld %lld %lld\n", one, ten, hundred);
	}
	meet_test("done");
}

/* Prints how long the long naps took in all. */
static void mixed(long rounds)
{
	long long long_ns = 0;

	prctl(PR_SET_TIMERSLACK, 1);
	meet_test("ready");
	for (long i = 0; i < rounds; i++) {
		for (int j = 0; j < 1000; j++) {
			nap_20us();
			nap_20us();
			nap_20us();
			nap_60us();
		}
		long_ns += nap_50ms();
	}
	printf("%lld\n", long_ns);
	meet_test("done");
}

/* Makes each walk costly, so that the budget runs out on any machine. */
FRAME static void mixed_at_depth(long rounds, int depth)
{
	if (depth)
		mixed_at_depth(rounds, depth - 1);
	else
		mixed(rounds);
	NO_TAIL_CALL();
}

static int sleeping_child(void *unused)
{
	nap_100ms();
	return 0;
}

/* A parent waits uninterruptibly while a child borrows its memory. */
FRAME static void in_state_d(void)
{
	static char stack[64 * 1024] __attribute__((aligned(16)));
	pid_t child = clone(sleeping_child, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD,
			    NULL);

	waitpid(child, NULL, 0);
	NO_TAIL_CALL();
}

static void states(void)
{
	meet_test("ready");
	nap_50ms();
	in_state_d();
	meet_test("done");
}

static void *announce_and_hang(void *unused)
{
	sem_post(&first_cue);
	hung_throughout(NULL);
	NO_TAIL_CALL();
	return NULL;
}

static void *announce_and_exit(void *unused)
{
	sem_post(&first_cue);
	return NULL;
}

/* A wait that is too long to be sampled, so that every such thread is seen. */
static void *nap_and_exit(void *unused)
{
	nap_1ms();
	return announce_and_exit(NULL);
}

static void *probe(void *unused)
{
	prctl(PR_SET_NAME, "probe");
	printf("%lld\n", (long long)nap_100ms());
	sem_post(&first_cue);
	return NULL;
}

/* Starts many threads, then one more that naps and prints for how long. */
static void crowd(long count, void *(*body)(void *))
{
	meet_test("ready");
	for (long i = 0; i <= count; i++) {
		start_thread(i < count ? body : probe);
		sem_wait(&first_cue);
	}
	meet_test("done");
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];
	long count = argc > 2 ? atol(argv[2]) : 0;

	sem_init(&first_cue, 0, 0);
	sem_init(&second_cue, 0, 0);
	if (strcmp(scene, "edges") == 0)
		edges();
	else if (strcmp(scene, "lengths") == 0)
		lengths(count);
	else if (strcmp(scene, "mixed") == 0)
		mixed_at_depth(count, 200);
	else if (strcmp(scene, "states") == 0)
		states();
	else if (strcmp(scene, "nappers") == 0)
		crowd(count, nap_and_exit);
	else
		crowd(count, strcmp(scene, "crowd") == 0 ? announce_and_hang : announce_and_exit);
	return 0;
}
