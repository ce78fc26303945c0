/*
 * Allocates on command, and answers each with a line.
 *   each           keeps some blocks from every allocating call, and frees as many
 *   serve MS LEAK  requests in flight, a cache that soon fills, and with LEAK a leak; gives its
 * bytes storm MS       allocates and frees as fast as it can, and grows by 16 MiB meanwhile pace MS
 * RATE   that many calls a second; gives the bytes that it leaked
 */
#pragma once

#include <malloc.h>
#include <stdbool.h>

#include "tests/workloads/steady.h"

#define KEPT_BLOCKS 10
#define PAGES(count) ((size_t)(count) * (size_t)getpagesize())
#define LEAK_BYTES 2048
#define REQUEST_BYTES (50L * LEAK_BYTES)
#define REQUEST_MS 700
#define TICK_MS 10
#define CACHE_ENTRIES 20
#define STORM_STEPS 256
#define STORM_STEP_BYTES (64 << 10)

static void *volatile sink;

static void *map_pages(size_t count)
{
	return mmap(NULL, PAGES(count), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *align_as_posix(size_t size)
{
	void *block;

	return posix_memalign(&block, 256, size) ? NULL : block;
}

static void *fail_to_grow(void *block)
{
	volatile size_t too_much = SIZE_MAX / 4;

	return realloc(block, too_much) ?: block;
}

/* As allocators do to align one. Two pages stay. */
static void *trim_mapping(void)
{
	char *start = (char *)map_pages(8);

	munmap(start, PAGES(3));
	munmap(start + PAGES(5), PAGES(3));
	return start + PAGES(3);
}

#define DEFINE_LEAK(name, allocation, release)                                                     \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		for (int i = 0; i < 2 * KEPT_BLOCKS; i++) {                                        \
			void *block = sink = (allocation);                                         \
			if (i % 2)                                                                 \
				release;                                                           \
		}                                                                                  \
	}

// NOLINTBEGIN
DEFINE_LEAK(by_malloc, malloc(100), free(block))
DEFINE_LEAK(by_large_malloc, malloc(3000000), free(block))
DEFINE_LEAK(by_calloc, calloc(3, 1000), free(block))
DEFINE_LEAK(by_small_calloc, calloc(3, 10), free(block))
DEFINE_LEAK(by_realloc, realloc(sink = malloc(10), 5000), free(block))
DEFINE_LEAK(by_first_realloc, realloc(sink = NULL, 300), free(block))
DEFINE_LEAK(by_failed_realloc, fail_to_grow(malloc(400)), free(block))
DEFINE_LEAK(by_posix_memalign, align_as_posix(500), free(block))
DEFINE_LEAK(by_aligned_alloc, aligned_alloc(128, 640), free(block))
DEFINE_LEAK(by_memalign, memalign(64, 700), free(block))
DEFINE_LEAK(by_valloc, valloc(800), free(block))
DEFINE_LEAK(by_strdup, strdup((const char *)(sink = (void *)"eight in")), free(block))
DEFINE_LEAK(by_mmap, trim_mapping(), munmap(block, PAGES(2)))
DEFINE_LEAK(by_mremap, mremap(map_pages(1), PAGES(1), PAGES(4), MREMAP_MAYMOVE),
	    munmap(block, PAGES(4)))
#ifdef __cplusplus
struct alignas(256) aligned {
	char bytes[512];
};

DEFINE_LEAK(by_new, new long, delete (long *)block)
DEFINE_LEAK(by_new_array, new char[900], delete[](char *) block)
DEFINE_LEAK(by_aligned_new, new aligned, delete (aligned *)block)
#endif
// NOLINTEND

static FRAME long each(void)
{
	by_malloc();
	by_large_malloc();
	by_calloc();
	by_small_calloc();
	by_realloc();
	by_first_realloc();
	by_failed_realloc();
	by_posix_memalign();
	by_aligned_alloc();
	by_memalign();
	by_valloc();
	by_strdup();
	by_mmap();
	by_mremap();
#ifdef __cplusplus
	by_new();
	by_new_array();
	by_aligned_new();
#endif
	return 0;
}

#define DEFINE_ALLOCATOR(name)                                                                     \
	static FRAME void *name(size_t size)                                                       \
	{                                                                                          \
		return sink = malloc(size);                                                        \
	}

DEFINE_ALLOCATOR(lose_session)
DEFINE_ALLOCATOR(begin_request)
DEFINE_ALLOCATOR(fill_cache)

/* It ends with its requests still in flight. */
static FRAME long serve(long length_ms, bool leaks)
{
	static void *requests[REQUEST_MS / TICK_MS];
	long ticks = length_ms / TICK_MS;

	for (long tick = 0; tick < ticks; tick++) {
		free(requests[tick % (REQUEST_MS / TICK_MS)]);
		requests[tick % (REQUEST_MS / TICK_MS)] = begin_request(REQUEST_BYTES);
		if (leaks)
			lose_session(LEAK_BYTES);
		if (leaks && tick < CACHE_ENTRIES)
			fill_cache(REQUEST_BYTES);
		nap_ns(TICK_MS * MS);
	}
	return leaks ? ticks * LEAK_BYTES : 0;
}

static FRAME void keep_pages(void)
{
	sink = memset(malloc(STORM_STEP_BYTES), 1, STORM_STEP_BYTES);
}

/* Each time at another address, so that only a look at the process shows them to be gone. */
static FRAME void borrow_pages(char *area, long step)
{
	char *pages = area + step * STORM_STEP_BYTES;

	memset(pages, 1, STORM_STEP_BYTES);
	madvise(pages, STORM_STEP_BYTES, MADV_DONTNEED);
}

static FRAME long storm(long length_ms)
{
	char *area = (char *)map_pages(STORM_STEPS * STORM_STEP_BYTES / getpagesize());
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	madvise(area, (size_t)STORM_STEPS * STORM_STEP_BYTES, MADV_NOHUGEPAGE);
	for (long step = 0; step < STORM_STEPS; step++) {
		keep_pages();
		borrow_pages(area, step);
		for (int i = 0; i < 1000; i++)
			free(begin_request(64));

		int64_t early_ns =
			began_ns + step * length_ms * MS / STORM_STEPS - clock_ns(CLOCK_MONOTONIC);

		if (early_ns > 0)
			nap_ns(early_ns);
	}
	return (long)STORM_STEPS * STORM_STEP_BYTES;
}

static FRAME long pace(long length_ms, long calls_per_s)
{
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	long ticks = length_ms / TICK_MS;

	for (long tick = 1; tick <= ticks; tick++) {
		lose_session(LEAK_BYTES);
		for (long i = 0; i < calls_per_s * TICK_MS / 1000 / 2; i++)
			free(begin_request(LEAK_BYTES));

		int64_t early_ns = began_ns + tick * TICK_MS * MS - clock_ns(CLOCK_MONOTONIC);

		if (early_ns > 0)
			nap_ns(early_ns);
	}
	return ticks * LEAK_BYTES;
}

int main(void)
{
	static char input[BUFSIZ], output[BUFSIZ];
	char line[64];

	setvbuf(stdin, input, _IOLBF, sizeof(input));
	setvbuf(stdout, output, _IOLBF, sizeof(output));
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line + strcspn(line, " ");
		long first = strtol(rest, &rest, 10), second = strtol(rest, NULL, 10);

		printf("%ld\n", !strncmp(line, "each", 4)    ? each()
				: !strncmp(line, "serve", 5) ? serve(first, second)
				: !strncmp(line, "storm", 5) ? storm(first)
							     : pace(first, second));
	}
	return 0;
}
