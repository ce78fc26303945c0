/*
 * usage: grower heap|cache=FILE BYTES_PER_SECOND
 * Takes memory at that rate by the clock, however late it runs: anonymous pages, or a file's in
 * the page cache. Prints "ready", and ends when stdin does.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHUNK_BYTES 65536
#define SMALLEST_PAGE 4096
#define NAP_MS 20

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void take(int file)
{
	static const char chunk[CHUNK_BYTES];
	/* Volatile, or the compiler drops writes that are never read. */
	volatile char *memory = file < 0 ? malloc(CHUNK_BYTES) : NULL;

	for (size_t at = 0; memory && at < CHUNK_BYTES; at += SMALLEST_PAGE)
		memory[at] = 1;
	if (!memory && write(file, chunk, CHUNK_BYTES) != CHUNK_BYTES)
		err(1, "take memory");
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: grower heap|cache=FILE BYTES_PER_SECOND");

	const char *path = strchr(argv[1], '=');
	int file = path ? open(path + 1, O_WRONLY | O_CREAT, 0600) : -1;
	double rate = strtod(argv[2], NULL), start = now(), taken = 0;

	if (path && file < 0)
		err(1, "%s", path + 1);
	puts("ready");
	fflush(stdout);
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, NAP_MS) <= 0) {
		while (taken < rate * (now() - start)) {
			take(file);
			taken += CHUNK_BYTES;
		}
	}
	return 0;
}
