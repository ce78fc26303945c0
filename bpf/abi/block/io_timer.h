/* Pairs a block request's issue with its completion. The unit tests run this code too. */
#pragma once

#include "bpf/abi/types.h"

struct io_timer {
	__u64 issue_ns;	  /* 0 unless the request is with its device */
	__u64 created_ns; /* 0 unless we saw that */
	__u32 done_bytes; /* in the pieces before the last */
	bool requeued;
};

/* A requeued request is timed from its first issue. False if an earlier completion was missed. */
static inline __attribute__((always_inline)) bool io_timer__issue(struct io_timer *timer,
								  __u64 now_ns)
{
	bool missed = timer->issue_ns && !timer->requeued;

	if (!timer->requeued) {
		timer->issue_ns = now_ns;
		timer->done_bytes = 0;
	}
	timer->requeued = false;
	return !missed;
}

static inline __attribute__((always_inline)) void io_timer__requeue(struct io_timer *timer)
{
	timer->requeued = timer->issue_ns != 0;
}

/*
 * Returns the time of issue if this piece is the request's last, else 0. A write that needed a
 * flush completes a second time after it, which gives 0 too.
 */
static inline __attribute__((always_inline)) __u64
io_timer__complete(struct io_timer *timer, __u32 bytes_done, __u32 bytes_outstanding)
{
	__u64 issue_ns = timer->issue_ns;

	if (bytes_done < bytes_outstanding) {
		timer->done_bytes += bytes_done;
		return 0;
	}
	*timer = (struct io_timer){};
	return issue_ns;
}
