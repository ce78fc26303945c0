/*
 * Two threads pass a byte back and forth through pipes, ROUNDS times, each time that the test
 * sends a line. Prints the process's CPU time and its context switches for those rounds.
 */
#include <pthread.h>
#include <stdlib.h>

#include "tests/workloads/steady.h"

static int there[2], back[2];

FRAME static void *echo(void *unused)
{
	char byte;

	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		continue;
	return NULL;
}

FRAME static void serve(long rounds)
{
	char byte = 0;

	while (rounds-- && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1)
		continue;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char line[16];

	if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, echo, NULL))
		return 1;
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		int64_t began_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
		long switches_before = switches();

		serve(atol(argv[1]));
		printf("%lld %ld\n", (long long)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns),
		       switches() - switches_before);
	}
	return 0;
}
