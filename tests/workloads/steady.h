/* Pieces of workloads whose call chains and timings the tests know. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own frame and its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline, used))
#else
#define FRAME __attribute__((noipa, used))
#endif
/* One that never has a frame. */
#define INLINED static inline __attribute__((always_inline))
/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

#define MS 1000000LL

INLINED int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Returns how long it really took. */
INLINED int64_t nap_ns(int64_t length_ns)
{
	struct timespec length = { length_ns / (1000 * MS), length_ns % (1000 * MS) };
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	clock_nanosleep(CLOCK_MONOTONIC, 0, &length, NULL);
	return clock_ns(CLOCK_MONOTONIC) - began_ns;
}

INLINED void spin(long rounds)
{
	for (volatile long i = 0; i < rounds; i = i + 1)
		continue;
}

/* Of the whole process. */
INLINED long switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* To one of the allowed CPUs, counted round and round. */
INLINED void pin(pthread_t thread, const cpu_set_t *allowed, long nth)
{
	cpu_set_t one;
	int cpu = -1;

	for (long skipped = nth % CPU_COUNT(allowed); skipped >= 0;) {
		cpu++;
		skipped -= !!CPU_ISSET(cpu, allowed);
	}
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	pthread_setaffinity_np(thread, sizeof(one), &one);
}

/* Memory that takes one fault for each page. */
INLINED char *map_small_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, size, MADV_NOHUGEPAGE);
	return (char *)pages;
}

INLINED void say(const char *line)
{
	puts(line);
	fflush(stdout);
}

/* Prints a line, then waits for one from the test, or for the end of its input. */
INLINED void meet_test(const char *line)
{
	char byte = 0;

	say(line);
	while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
		continue;
}

/* Obeys "ready 0", and then each line of input: a command and a number. `obey` prints the answer.
 */
INLINED void take_commands(void (*obey)(const char *command, long number))
{
	char line[64] = "ready 0";

	setvbuf(stdout, NULL, _IONBF, 0);
	do {
		char *number = line;
		const char *command = strsep(&number, " ");

		obey(command, number ? strtol(number, NULL, 10) : 1);
	} while (fgets(line, sizeof(line), stdin));
}
