/* Feeds the protocol parsers, and writes down what they say. */
#pragma once

#include <stddef.h>

#include "bpf/abi/net/protocols/protocol.h"

#define CONVERSATION_OPEN 512

/*
 * `log` gets a word for each request that ends: "GET/path:200@0" is a verb, a path if any, a status
 * if any, and the stamp that it began at. "!" follows an error, "?" an unknown outcome, and "-" a
 * dropped request. PROTOCOL_LOST is "lost".
 */
struct conversation {
	size_t window;	    /* the most bytes to show at a time */
	size_t max_steps;   /* in a call, or 0 for any number */
	unsigned char junk; /* fills what the parsers must not depend on */
	bool hides_paths;

	struct protocol_state state;
	char tokens[2][PROTOCOL_TOKEN];
	struct open_request {
		__u32 id;
		__u16 verb, status;
		__u8 outcome;
		__u64 began;
		char path[PROTOCOL_PATH_SIZE + 1];
	} open[CONVERSATION_OPEN];
	size_t open_count, answered;
	enum protocol protocol;
	char log[8192];
};

/* One read or write. `bytes` is NULL if they cannot be seen. */
enum protocol_timing conversation__feed(struct conversation *talk, bool is_reply, const void *bytes,
					size_t size, __u64 stamp);
void conversation__close(struct conversation *talk);
