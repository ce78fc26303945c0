/*
 * Copies its code to other memory at the same address, as servers do to get huge pages, and spins
 * in main, outer and inner. usage: moved_text all|part|shared|foreign|late
 *
 * "part" moves only the page of inner(). "shared" uses a memfd, which shows as a file, as huge
 * pages do. "foreign" puts other code in that page. "late" waits for SIGUSR1, and then does as
 * Node does: it maps empty memory over the code that has called it, and takes a while to fill that.
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LARGEST_PAGE 65536

extern char etext[];
static volatile unsigned long sink;

__attribute__((noinline, aligned(LARGEST_PAGE))) static void inner(void)
{
	for (int i = 0; i < 100000; i++)
		sink++;
}

__attribute__((noinline, aligned(LARGEST_PAGE))) static void refill(void *text)
{
	static char saved[LARGEST_PAGE];
	size_t page = getpagesize();
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	dprintf(STDOUT_FILENO, "ready\n");
	while (sigwaitinfo(&go, NULL) < 0)
		;
	memcpy(saved, text, page);
	if (mmap(text, page, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != text)
		err(1, "cannot map over the text");
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		;
	memcpy(text, saved, page);
	__builtin___clear_cache(text, (char *)text + page);
	mprotect(text, page, PROT_READ | PROT_EXEC);
}

__attribute__((noinline, aligned(LARGEST_PAGE))) static void outer(bool refills)
{
	if (refills)
		refill(outer);
	inner();
	sink++;
}

/* The start of the mapping that holds some code. */
static char *start_of_text(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	void *start, *end;

	while (maps && fscanf(maps, "%p-%p%*[^\n]", &start, &end) == 2) {
		if ((uintptr_t)inner < (uintptr_t)end)
			return start;
	}
	errx(1, "cannot find the text");
}

static void move(char *text, size_t size, int fd, size_t kept)
{
	int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (copy == MAP_FAILED || (fd >= 0 && ftruncate(fd, (off_t)size)))
		err(1, "cannot map a copy");
	memset(copy, 0x5a, size);
	memcpy(copy, text, kept);
	__builtin___clear_cache(copy, copy + size);
	if (mprotect(copy, size, PROT_READ | PROT_EXEC) ||
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text)
		err(1, "cannot move the copy");
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "all";
	size_t page = getpagesize();
	char *text = start_of_text();
	size_t size = (etext - text + page - 1) / page * page;

	if (strcmp(mode, "late") == 0)
		outer(true);
	else if (strcmp(mode, "all") == 0)
		move(text, size, -1, size);
	else
		move((char *)inner, page,
		     strcmp(mode, "shared") == 0 ? memfd_create("text", 0) : -1,
		     strcmp(mode, "foreign") == 0 ? 256 : page);
	puts("ready");
	fflush(stdout);
	for (;;)
		outer(false);
}
