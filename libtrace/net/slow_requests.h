/* A line for each slow request as it ends, and at the last a word on those that have not. */
#pragma once

#include "libtrace/events/events.h"
#include "libtrace/net/requests.h"

/* A part, which makes the tracker of requests too. */
void slow_requests__new(struct session *session, struct requests_bpf requests,
			struct events_bpf events, const struct request_options *options,
			uint64_t slower_ns);
