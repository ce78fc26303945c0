/*
 * For each line "TOUCHES FILLS NAPS", takes that many page faults in user mode and in the kernel,
 * and that many sleeps. Prints the context switches that it took, and once before the first line.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/workloads/steady.h"

static long page_size;

FRAME void touch_pages(volatile char *memory, long pages)
{
	for (long i = 0; i < pages; i++)
		memory[i * page_size] = 1;
}

/* One fault that the kernel takes on our behalf, for each page. */
FRAME int fill_pages(char *memory, long pages)
{
	int failures = 0;

	for (long i = 0; i < pages; i++)
		failures += getrusage(RUSAGE_SELF, (struct rusage *)(memory + i * page_size)) != 0;
	return failures;
}

FRAME int take_naps(long naps)
{
	int failures = 0;

	for (long i = 0; i < naps; i++)
		failures += usleep(1000) != 0;
	return failures;
}

static int work(long touches, long fills, long naps)
{
	size_t size = (touches + fills + 1) * page_size;
	char *memory = map_small_pages(size);
	long before = switches();

	if (memory == MAP_FAILED)
		return 1;
	touch_pages(memory, touches);
	if (fill_pages(memory + touches * page_size, fills) || take_naps(naps))
		return 1;
	printf("%ld\n", switches() - before);
	fflush(stdout);
	return munmap(memory, size);
}

int main(void)
{
	char line[64], *rest;

	page_size = sysconf(_SC_PAGESIZE);
	/* A first round faults in the code itself. */
	if (work(1, 1, 1))
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		long touches = strtol(line, &rest, 10);
		long fills = strtol(rest, &rest, 10);

		if (work(touches, fills, strtol(rest, NULL, 10)))
			return 1;
	}
	return 0;
}
