/* A line for each slow request as it ends, and at the last a word on those that have not. */
#pragma once

#include "libtrace/events/events.h"
#include "libtrace/net/request_lines.h"

/* An event, with its names. */
struct slow_row {
	struct slow_request event;
	struct requests *requests;
	bool is_served; /* or else the target was the client */
	char port[ENDPOINT_NAME_SIZE], peer[ENDPOINT_NAME_SIZE], protocol[16], result[24];
	char request[32 + REQUEST_PATH_SIZE];
};

/* Of a whole row, in JSON only: its labels, peer and result. */
extern const struct cell_type cell__request;

/* A part, which makes the tracker of requests too. */
void slow_requests__new(struct session *session, struct requests_bpf requests,
			struct events_bpf events, const struct request_options *options,
			const struct column *columns, uint64_t slower_ns);
