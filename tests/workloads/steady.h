/* Pieces of workloads whose call chains and timings the tests know. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own frame and its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline, used))
#else
#define FRAME __attribute__((noipa, used))
#endif
/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

#define MS 1000000LL

static inline __attribute__((always_inline)) int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Returns how long it really took. */
static inline __attribute__((always_inline)) int64_t nap_ns(int64_t length_ns)
{
	struct timespec length = { length_ns / (1000 * MS), length_ns % (1000 * MS) };
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	clock_nanosleep(CLOCK_MONOTONIC, 0, &length, NULL);
	return clock_ns(CLOCK_MONOTONIC) - began_ns;
}

static inline __attribute__((always_inline)) void spin(long rounds)
{
	for (volatile long i = 0; i < rounds; i = i + 1)
		continue;
}

/* Prints a line, then waits for one from the test, or for the end of its input. */
static inline __attribute__((always_inline)) void meet_test(const char *line)
{
	char byte = 0;

	puts(line);
	fflush(stdout);
	while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
		continue;
}
