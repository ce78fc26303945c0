/*
 * Spins and naps by turns under a known call chain, for MS of CPU time or, with 0, for ever.
 * usage: chain plain|thread|signal|clock MS | recursion MS DEPTH | named MS NAME
 *	  chain plugin|interrupted-plugin MS PATH
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "tests/workloads/steady.h"

static int64_t cpu_ns;
static volatile int has_napped;

INLINED int has_time_left(int64_t began_ns)
{
	return !cpu_ns || clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns < cpu_ns;
}

FRAME static void inner(void)
{
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	say("ready");
	do {
		spin(1000000);
		nap_ns(MS);
	} while (has_time_left(began_ns));
}

FRAME static void middle(void)
{
	inner();
	NO_TAIL_CALL();
}

FRAME static void *outer(void *unused)
{
	middle();
	return NULL;
}

FRAME static void recurse(long depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		inner();
	NO_TAIL_CALL();
}

FRAME static void handler(int number)
{
	middle();
	_exit(0);
}

FRAME static void interrupted(void)
{
	signal(SIGALRM, handler);
	ualarm(1000, 0);
	for (;;)
		spin(1000);
}

FRAME static void read_clock(void)
{
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	while (has_time_left(began_ns)) {
		for (int i = 0; i < 10000; i++)
			clock_ns(CLOCK_MONOTONIC_COARSE);
	}
}

FRAME static void use_plugin(const char *path)
{
	meet_test("waiting");

	void *library = dlopen(path, RTLD_LAZY);
	void (*call)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(library, "plugin_call");

	call(middle);
	dlclose(library);
}

FRAME static void nap_once(int number)
{
	nap_ns(20 * MS);
	has_napped = 1;
}

/* The handler's frames are long known when it first interrupts the library. */
FRAME static void interrupt_plugin(const char *path)
{
	signal(SIGALRM, nap_once);
	meet_test("waiting");
	for (int i = 0; i < 10; i++)
		raise(SIGALRM);
	meet_test("known");

	void *await = dlsym(dlopen(path, RTLD_NOW), "plugin_await");

	has_napped = 0;
	ualarm(100000, 0);
	((void (*)(const volatile int *))await)(&has_napped);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	const char *shape = argv[1];
	pthread_t thread;

	cpu_ns = atoll(argv[2]) * MS;
	if (strcmp(shape, "named") == 0)
		prctl(PR_SET_NAME, argv[3]);
	if (strcmp(shape, "thread") == 0 && pthread_create(&thread, NULL, outer, NULL) == 0)
		pthread_join(thread, NULL);
	else if (strcmp(shape, "recursion") == 0)
		recurse(atol(argv[3]));
	else if (strcmp(shape, "signal") == 0)
		interrupted();
	else if (strcmp(shape, "clock") == 0)
		read_clock();
	else if (strcmp(shape, "plugin") == 0)
		use_plugin(argv[3]);
	else if (strcmp(shape, "interrupted-plugin") == 0)
		interrupt_plugin(argv[3]);
	else
		outer(NULL);
	return 0;
}
