/* usage: short_threads COUNT. Once it reads a line, runs that many threads and prints "done". */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define AT_ONCE 32

static void *return_at_once(void *unused)
{
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[AT_ONCE];
	pthread_attr_t small;

	if (argc != 2)
		errx(2, "usage: short_threads COUNT");
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	getchar();
	for (long left = strtol(argv[1], NULL, 10); left > 0; left -= AT_ONCE) {
		for (int i = 0; i < AT_ONCE; i++) {
			if (pthread_create(&threads[i], &small, return_at_once, NULL))
				errx(1, "cannot start a thread");
		}
		for (int i = 0; i < AT_ONCE; i++)
			pthread_join(threads[i], NULL);
	}
	puts("done");
	fflush(stdout);
	getchar();
	return 0;
}
