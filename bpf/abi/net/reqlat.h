#pragma once

#include "bpf/abi/events/events.h"
#include "bpf/abi/net/requests.h"

/* What a histogram of the kernel's holds. User space joins a line's. */
enum reqlat_series {
	SERIES_SUCCEEDED,
	SERIES_FAILED,
	SERIES_UNJUDGED,
	SERIES_ABORTED,
	SERIES_QUEUED, /* again, but only the queued part */
	SERIES_UNTIMED,
};

/* These follow the parsers' protocols, in the order of enum request_ending. */
enum {
	REQLAT_UNREAD = 27,
	REQLAT_CONNECT,
	REQLAT_STREAM,
	REQLAT_HIDDEN,
	REQLAT_EARLIER, /* only ever open */
};

union reqlat_group {
	__u64 id;
	struct {
		__u64 endpoint : ENDPOINT_ID_BITS, path : PATH_ID_BITS;
		__u64 verb : 13, has_verb : 1, protocol : 5, series : 3;
	};
};

struct reqlat_config {
	__u64 slower_ns;
	bool sends_events;
	bool per_op;
};

struct slow_request {
	struct event_head head; /* its end, and the thread that made the last call */
	__u64 duration_ns, queued_ns;
	union reqlat_group group;
	struct flow flow; /* zeroes in a Unix socket */
	__u32 peer_tgid;  /* only there */
	__u16 status;
};

static inline __attribute__((always_inline)) union reqlat_group
reqlat_group__of(__u32 endpoint, const struct request *request, bool with_verb)
{
	bool has_verb = with_verb && request->id;

	return (union reqlat_group){ .endpoint = endpoint,
				     .path = request->path,
				     .verb = has_verb ? request->verb : 0,
				     .has_verb = has_verb,
				     .protocol = request->protocol };
}
