/* The request tracker's state, which bpf/lib/net/requests.bpf.h keeps and user space reads. */
#pragma once

#include "bpf/abi/net/protocols/protocol.h"
#include "bpf/abi/net/retransmit.h"

#define UNIX_PATH_SIZE 108
#define REQUEST_PATH_SIZE (PROTOCOL_PATH_SIZE + 8) /* so that it ends in a zero */
#define ENDPOINT_ID_BITS 22
#define PATH_ID_BITS 20
#define ARRIVAL_SLOTS 8

/* A turn whose reply has paused for this long is over. */
#define TURN_QUIET_NS 1000000000ULL
/* Bytes that flow one way for longer, with no answer, are a stream and no request. */
#define TURN_FLOW_NS 2000000000ULL

struct request_config {
	__u64 jiffy_ns;
	__u32 port_count; /* 0 for all ports, and Unix sockets too */
	__u16 ports[MAX_FLOW_PORTS];
	bool as_client;
	bool has_target;
	bool by_syscalls; /* the kernel lacks the socket tracepoints */
	bool wants_paths, wants_threads;
};

/* What is served, or for a client what is called. Its id is never 0. */
struct request_endpoint {
	__u64 hash;		   /* of what follows, up to tgid */
	struct ip_address address; /* only for a client */
	__u32 netns;
	__u32 port;		       /* 0 for a Unix socket */
	char path[UNIX_PATH_SIZE + 4]; /* an abstract name begins with 0 */
	__u32 tgid;		       /* of a process that uses it, once one is known */
	char comm[COMM_SIZE];
};

struct request_path {
	__u64 hash;
	char text[REQUEST_PATH_SIZE];
};

/* For a path that found no room. */
#define PATH_ID_OTHER ((1U << PATH_ID_BITS) - 1)

struct request {
	__u64 began_ns; /* 0 in a slot that is free */
	__u64 queued_ns;
	__u32 id;   /* the parser's, or 0 for a turn */
	__u32 path; /* 0 for none */
	__u16 verb, status;
	__u8 protocol, outcome;
};

enum request_ending {
	REQUEST_ANSWERED,
	REQUEST_ABORTED,     /* its connection ended first */
	REQUEST_UNREAD,	     /* the same, before the server had read a byte */
	REQUEST_UNCONNECTED, /* a client's connect() failed, or was given up */
	/* These two stand for a whole connection, and have no duration. */
	REQUEST_STREAM,
	REQUEST_HIDDEN, /* it was read by calls that this kernel does not show */
};

/* Mind its size: past 448 bytes, the kernel allocates a kilobyte for each. */
struct connection {
	/* See arrivals.bpf.h. Another CPU writes them, so they come first and fill a cache line. */
	__u64 arrivals[ARRIVAL_SLOTS];
	struct protocol_state parser;
	struct request first; /* more open ones are in a map of their own */
	__u64 turn_began_ns, turn_queued_ns;
	__u64 turn_answered_ns; /* the latest of the reply's calls */
	__u64 closed_ns;
	__u64 earlier_ns; /* when the client spoke, if that was last and before the trace */
	__u64 service;
	__u32 identity, peer_identity; /* tell it from an earlier socket at its address */
	__u32 received, sent; /* how far its calls were seen: in TCP, as sequence numbers */
	__u32 endpoint;
	__u32 tgid, tid; /* of the latest call, with wants_threads */
	__u32 newest_id;
	__s32 open; /* parsed requests */
	__u16 generation;
	__u8 arrivals_in, arrivals_out;
	__u8 protocol;
	__u8 overlaps; /* rises when the client does not wait for its turn */
	__u8 unasked;  /* replies since the last request that answered nothing */
	__u8 ask_size; /* the client's bytes in this turn, up to 255 */
	/* Whole bytes, since two threads may write to them at once. */
	bool is_unix;
	bool is_claimed;  /* the target has made a call on it */
	bool is_held;	  /* a sweep found it among the target's files */
	bool is_shared;	  /* others read from it, so what waits there may not be the target's */
	bool is_doubtful; /* what came at earlier_ns may need no reply */
	bool is_turn;	  /* the turn under way was not parsed */
	bool is_flowing;  /* its latest direction has gone on for TURN_FLOW_NS */
	bool is_stream;
};

struct request_key {
	__u64 socket;
	__u32 generation; /* its connection's, which changes when the open requests are forgotten */
	__u32 id;
};

/* What a look at a connection finds, besides its open requests. */
enum connection_look {
	CONNECTION_GONE,
	CONNECTION_QUIET,
	CONNECTION_UNREAD, /* bytes wait, since looked_since_ns */
	CONNECTION_IN_TURN,
	CONNECTION_CONNECTING,
	CONNECTION_EARLIER,  /* a request from before the trace has had no reply */
	CONNECTION_DOUBTFUL, /* the same, unless it was a message that needs none */
	CONNECTION_STREAM,
	CONNECTION_HIDDEN,
};
