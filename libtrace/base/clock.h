#pragma once

#include <stdint.h>
#include <time.h>

#define NSEC_PER_USEC 1000ULL
#define NSEC_PER_MSEC 1000000ULL
#define NSEC_PER_SEC 1000000000ULL

static inline uint64_t clock__to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NSEC_PER_SEC + (uint64_t)time.tv_nsec;
}

static inline struct timespec clock__from_ns(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / NSEC_PER_SEC),
				  .tv_nsec = (long)(ns % NSEC_PER_SEC) };
}

static inline uint64_t clock__read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return clock__to_ns(now);
}

static inline uint64_t clock__monotonic_ns(void)
{
	return clock__read_ns(CLOCK_MONOTONIC);
}

/* Since the Unix epoch. */
static inline uint64_t clock__wall_ns(void)
{
	return clock__read_ns(CLOCK_REALTIME);
}
