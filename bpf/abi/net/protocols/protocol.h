/* What the protocol parsers keep and report. parse.h says how to call them. */
#pragma once

#include "bpf/abi/types.h"

#define PROTOCOL_WINDOW 512
#define PROTOCOL_TOKEN 64
#define PROTOCOL_PATH_SIZE PROTOCOL_TOKEN
/* The most bytes that recognition reads, and then hands to the parser that it chose. */
#define PROTOCOL_REPLAY 16

enum protocol {
	PROTOCOL_UNKNOWN,
	PROTOCOL_HTTP1,
	PROTOCOL_HTTP2,
	PROTOCOL_REDIS,
	PROTOCOL_POSTGRES,
	PROTOCOL_MYSQL,
	PROTOCOL_MEMCACHED,
	PROTOCOL_FASTCGI,
	PROTOCOL_TLS,
	PROTOCOL_COUNT,
};

/* Several may come together. All concern request `id`, and are to be handled in this order. */
enum protocol_event {
	PROTOCOL_BEGINS = 1 << 0,   /* at `began` */
	PROTOCOL_VERB = 1 << 1,	    /* `verb` */
	PROTOCOL_PATH = 1 << 2,	    /* `path` */
	PROTOCOL_SENT = 1 << 3,	    /* the request's last byte */
	PROTOCOL_STATUS = 1 << 4,   /* `status` and `outcome`; a later one replaces it */
	PROTOCOL_ANSWERED = 1 << 5, /* the reply's last byte */
	PROTOCOL_DROPPED = 1 << 6,  /* it is not to be counted after all */
	PROTOCOL_LOST = 1 << 7,	    /* no open request will be heard of again; ids start anew */
};

enum protocol_outcome {
	OUTCOME_UNKNOWN,
	OUTCOME_OK,
	OUTCOME_ERROR,
};

enum protocol_next {
	PROTOCOL_DONE,
	PROTOCOL_NEEDS_BYTES,
	PROTOCOL_GOES_ON, /* after `events`, if any */
};

/* How to time one read or write. */
enum protocol_timing {
	TIMING_TURNS,
	TIMING_PARSED, /* by its events alone */
	TIMING_NONE,   /* it is no part of a turn, like a TLS handshake */
	TIMING_STREAM, /* turns mean nothing on this connection */
};

/* The caller's times for one read or write. The parsers only hand them back. */
struct protocol_stamp {
	__u64 arrival_ns, read_ns;
};

/* One direction of a connection. Only that direction's calls write it. */
struct protocol_side {
	struct protocol_stamp began; /* of the message under way */
	__u64 skip;		     /* bytes to pass unread, before the next token */
	__u64 marks;		     /* how the latest requests will be answered */
	__u32 want;		     /* the most bytes that the token still takes */
	__u32 held;		     /* how many it has */
	__u32 id;		     /* of the last request begun, or answered */
	__u8 stop;		     /* it also ends at this byte or a newline; 0 for neither */
	__u8 generation;
	__u8 is_stamped;
	__u8 state; /* this and the rest are each parser's own, and start as 0 */
	__u64 count;
	__u32 length;
	__u16 code;
	__u8 flags;
	__u8 sequence;
};

struct protocol_choice {
	__u8 protocol;
	__u8 generation; /* a side of another generation counts as zeroes */
	__u8 phase;	 /* enum protocol_phase */
	__u8 failed;	 /* the last protocol that was lost */
};

enum protocol_phase {
	PHASE_FRESH,	/* either end may speak first */
	PHASE_READY,	/* the next request starts a turn */
	PHASE_MID_TURN, /* nothing can be recognized until after a reply */
	PHASE_STREAM,
};

/* One for each connection, starting as zeroes. It holds no payload. Indexed by is_reply. */
struct protocol_state {
	struct protocol_choice choice;
	struct protocol_side sides[2];
};

/* The work on one read or write. */
struct protocol_call {
	bool wants_paths; /* the caller's setting */

	__u8 events;
	__u8 protocol;
	__u8 outcome;
	__u16 verb;
	__u16 status;
	__u32 id;
	struct protocol_stamp began;
	char path[PROTOCOL_PATH_SIZE]; /* cut at '?', and padded with zeroes unless full */

	/* The rest is private. */
	struct protocol_stamp stamp;
	struct protocol_side own, peer;
	struct protocol_choice choice;
	__u32 size, left; /* of the call's bytes */
	__u32 at, end;	  /* in the window */
	__u32 length;	  /* of the token, of which only PROTOCOL_TOKEN bytes are kept */
	__u8 last;	  /* the token's last byte */
	__u8 first_generation;
	bool is_reply, is_blind, is_done;
	bool has_data; /* under TLS */
	/* Both have room for a copy of fixed size at any offset. */
	__u8 token[2 * PROTOCOL_TOKEN] __attribute__((aligned(8)));
	__u8 window[PROTOCOL_REPLAY + PROTOCOL_WINDOW + PROTOCOL_TOKEN];
};

#ifndef __bpf__
static inline const char *protocol__name(unsigned int protocol)
{
	static const char *const names[PROTOCOL_COUNT] = {
		"unknown", "http",	"http2",   "redis", "postgres",
		"mysql",   "memcached", "fastcgi", "tls",
	};

	return names[protocol < PROTOCOL_COUNT ? protocol : PROTOCOL_UNKNOWN];
}
#endif
