/* A short run through each kind of frame that an unwinder finds hard. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STAGE static __attribute__((noinline, unused))

#ifndef FIRST_STAGE
#define FIRST_STAGE realigned
#endif

static volatile int sink = 40;

STAGE int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

STAGE void sort_and_print(void)
{
	int numbers[sink];
	char *text = malloc(128);

	for (int i = 0; i < sink; i++)
		numbers[i] = i * 17 % 31;
	qsort(numbers, 12, sizeof(*numbers), compare);
	snprintf(text, 128, "%g %d %s", sink / 7.0, numbers[3], "text");
	sink += strtod(text, NULL) < 0;
	free(text);
}

/* With an array of variable size too, GCC keeps the CFA in a slot of the frame. */
STAGE void realigned(void)
{
	char aligned[64] __attribute__((aligned(64))), sized[sink];

	__asm__ volatile("" : : "r"(aligned), "r"(sized) : "memory");
	sort_and_print();
	__asm__ volatile("" : : "r"(aligned) : "memory");
}

STAGE void on_signal(int number)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
}

STAGE void signal_self(int flags)
{
	static char space[1 << 17];
	stack_t stack = { .ss_sp = space, .ss_size = sizeof(space) };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = flags };

	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
}

STAGE void *work_until(void *end)
{
	while (end && clock() < *(clock_t *)end) {
		for (int round = 0; round < 20; round++)
			sort_and_print();
	}
	return NULL;
}

/*
 * An argument repeats the tour for that many milliseconds of CPU time. The first stage and a thread
 * then get an eighth each, so that even a few samples fall in both.
 */
int main(int argc, char **argv)
{
	clock_t end = argc > 1 ? strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000) : 0;
	pthread_t thread;

	do {
		for (int round = end ? 20 : 1; round; round--) {
			FIRST_STAGE();
			signal_self(0);
		}
		signal_self(SA_ONSTACK);
		if (pthread_create(&thread, NULL, work_until, NULL) || pthread_join(thread, NULL))
			return 1;
	} while (clock() < end / 8 * 6);
	while (end && clock() < end / 8 * 7) {
		for (int round = 0; round < 20; round++)
			FIRST_STAGE();
	}
	return end &&
	       (pthread_create(&thread, NULL, work_until, &end) || pthread_join(thread, NULL));
}
