/*
 * Calls functions and USDT probes a known number of times. Each line of input is a command and a
 * number, and is answered with what the workload itself measured.
 */
#define _SDT_HAS_SEMAPHORES 1

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/steady.h"

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

volatile unsigned short shop_order_semaphore __attribute__((section(".probes")));
volatile unsigned short shop_shipped_semaphore __attribute__((section(".probes")));

static jmp_buf escape;
static int null_fd, zero_fd;

/* Fails for every fourth number. */
FRAME int item_add(long number, const char *parity, int negated, long d, long e, long f, long g,
		   long h, long ninth)
{
	KEEP(parity);
	KEEP(number + negated + d + e + f + g + h + ninth);
	return number % 4 ? (int)number : -22;
}

FRAME void item_remove(long number)
{
	KEEP(number);
}

/* Through a pointer, so that the compiler must keep to the calling convention. */
static __typeof__(item_add) *volatile add = item_add;

/* Spins for 3 ms of CPU time, and sleeps for 7 ms. */
FRAME void ten_ms(void)
{
	for (int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 3000000;
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
		;
	usleep(7000);
	KEEP(0);
}

FRAME void descend(long depth, int jumps)
{
	usleep(1000);
	if (depth > 1)
		descend(depth - 1, jumps);
	else if (jumps == 1)
		longjmp(escape, 1);
	KEEP(depth);
}

FRAME void allocate_small(void)
{
	void *memory = malloc(100);

	KEEP(memory);
	free(memory);
	KEEP(1);
}

FRAME void allocate_large(void)
{
	void *memory = malloc(5000);

	KEEP(memory);
	free(memory);
	KEEP(2);
}

FRAME void *run_items(void *count)
{
	for (long i = 0; i < (long)count; i++) {
		const char *parity = i % 2 ? "odd" : "even";
		char buffer[16];

		KEEP(add(i, parity, (int)-i, 4, 5, 6, 7, 8, i * 9));
		if (i % 2)
			item_remove(i);
		if (shop_order_semaphore)
			STAP_PROBE4(shop, order, i, parity, (short)-i, 42);
		if (shop_shipped_semaphore)
			STAP_PROBE(shop, shipped);
		KEEP(pread(zero_fd, buffer, 1 + i % 10, 0));
		KEEP(pwrite(i % 5 ? null_fd : zero_fd, buffer, 1, 0));
	}
	return NULL;
}

FRAME void touch_pages(long count)
{
	long page_size = sysconf(_SC_PAGESIZE);
	char *pages = map_small_pages(count * page_size);

	for (long i = 0; i < count; i++)
		((volatile char *)pages)[i * page_size] = 1;
	munmap(pages, count * page_size);
	KEEP(0);
}

static void run_once(const char *command)
{
	if (strcmp(command, "ten") == 0) {
		ten_ms();
	} else if (strcmp(command, "allocate") == 0) {
		allocate_small();
		allocate_large();
	} else if (strcmp(command, "escape") == 0) {
		if (!setjmp(escape))
			descend(3, 1);
	} else if (strcmp(command, "hostile") == 0) {
		KEEP(add(1, "a\"b\\\n\033[2J\xff", 0, 0, 0, 0, 0, 0, 0));
		KEEP(add(2, (const char *)8, 0, 0, 0, 0, 0, 0, 0));
		KEEP(add(3, NULL, 0, 0, 0, 0, 0, 0, 0));
	}
}

static void run(const char *command, long number)
{
	pthread_t thread;

	if (strcmp(command, "items") == 0) {
		run_items((void *)number);
	} else if (strcmp(command, "thread") == 0) {
		pthread_create(&thread, NULL, run_items, (void *)number);
		pthread_join(thread, NULL);
	} else if (strcmp(command, "descend") == 0) {
		descend(number, 0);
	} else if (strcmp(command, "touch") == 0) {
		touch_pages(number);
	} else {
		while (number--)
			run_once(command);
	}
}

static void run_timed(const char *command, long number)
{
	int64_t wall_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	run(command, number);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	wall_ns = clock_ns(CLOCK_MONOTONIC) - wall_ns;
	printf("%lld %lld\n", (long long)wall_ns, (long long)cpu_ns);
}

int main(void)
{
	null_fd = open("/dev/null", O_WRONLY);
	zero_fd = open("/dev/zero", O_RDONLY);
	/* A probe cannot page a string in. */
	KEEP(*(volatile const char *)"odd" + *(volatile const char *)"even");
	take_commands(run_timed);
	return 0;
}
