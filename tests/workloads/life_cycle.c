/*
 * life_cycle clock           prints "ready", then reads the clock for ever
 * life_cycle orphan          prints "ready" once its main thread has gone; another spins for ever
 * life_cycle exec PROGRAM... spins, forks a child that spins, then becomes PROGRAM
 * life_cycle plugins LIB...  loads each in turn, prints where, runs its exported(), and unloads it
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/steady.h"

#define SPIN_MS 150

INLINED void spin_a_while(void)
{
	for (clock_t start = clock(); clock() - start < SPIN_MS * (CLOCKS_PER_SEC / 1000);)
		spin(500000);
}

FRAME static void before_exec(void)
{
	spin_a_while();
}

FRAME static void in_child(void)
{
	spin_a_while();
}

FRAME static void *after_main_thread(void *main_thread)
{
	pthread_join(*(pthread_t *)main_thread, NULL);
	say("ready");
	for (;;)
		spin(500000);
	return NULL;
}

FRAME static void read_clock(void)
{
	struct timespec now;

	say("ready");
	while (clock_gettime(CLOCK_MONOTONIC, &now) == 0)
		continue;
}

static int run_plugins(char **paths)
{
	for (; *paths; paths++) {
		void *library = dlopen(*paths, RTLD_NOW);
		void (*exported)(long ms) = library ? dlsym(library, "exported") : NULL;

		if (!exported)
			return 1;
		printf("%p\n", (void *)exported);
		exported(SPIN_MS);
		dlclose(library);
	}
	return 0;
}

int main(int argc, char **argv)
{
	static pthread_t main_thread, other;
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "plugins"))
		return run_plugins(argv + 2);
	if (!strcmp(mode, "clock"))
		read_clock();
	if (!strcmp(mode, "orphan")) {
		main_thread = pthread_self();
		pthread_create(&other, NULL, after_main_thread, &main_thread);
		pthread_exit(NULL);
	}
	if (!strcmp(mode, "exec") && argc > 2) {
		before_exec();
		if (fork() == 0) {
			in_child();
			_exit(0);
		}
		wait(NULL);
		execv(argv[2], argv + 2);
	}
	return 1;
}
