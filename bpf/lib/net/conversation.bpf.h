/* Turns the reads and writes on a connection into requests: by the parsers, or else by turns. */
#pragma once

#include "bpf/lib/net/connections.bpf.h"

/* Two loops, one within the other, cost the verifier far less than one long one. */
#define STEPS_PER_ROUND 64
#define ROUNDS_PER_CALL 128
#define MAX_SPLIT_TOKENS 4096
/* A TLS record that holds a pong or two window updates, and too little for the head of a request.
 */
#define MIN_BRIEF_RECORD (TLS_HEADER_SIZE + TLS13_OVERHEAD + 1)
#define MAX_BRIEF_RECORD (TLS_HEADER_SIZE + TLS12_OVERHEAD + 26)
/* Longer than Nagle's algorithm holds back the rest of a message. */
#define MESSAGE_GAP_NS 50000000ULL

/* When the inbound byte at `position` came. */
static __always_inline u64 connection_byte_ns(struct connection *connection, u64 sk, u32 position,
					      u64 now_ns)
{
	u64 entry = arrivals_seek(connection, position);

	if (entry)
		return arrival_time(entry, now_ns);
	return connection->is_unix ? now_ns : tcp_last_arrival(sk, now_ns);
}

/* The same, for callers where the verifier's work matters more than a look-up. */
__noinline u64 connection_arrived_ns(u64 sk, u32 position, u64 now_ns)
{
	struct connection *connection = connection_at(sk);

	return connection ? connection_byte_ns(connection, sk, position, now_ns) : now_ns;
}

/* That of the last byte that the parser has passed. */
static __always_inline u64 call_arrived_ns(struct socket_call *call)
{
	u32 offset = protocol__offset(&call->parser);

	if (offset > call->size)
		offset = call->size;
	return connection_arrived_ns(call->sk, call->position + offset - !!offset, call->now_ns);
}

__noinline u32 call_path_id(void)
{
	struct socket_call *call = socket_call();
	struct request_path path = {};

	if (!call)
		return 0;
	__builtin_memcpy(path.text, call->parser.path, PROTOCOL_PATH_SIZE);
	path.hash = hash_words(path.text, sizeof(path.text) / sizeof(u64));
	return intern(&request_paths, &path, PATH_ID_BITS) ?: PATH_ID_OTHER;
}

static __always_inline void call_begin_request(struct socket_call *call,
					       struct connection *connection)
{
	struct protocol_stamp began = call->parser.began;

	/* Requests that were read together may have come apart. */
	if (call->is_inbound && began.read_ns == call->now_ns && connection->open > 0)
		began.arrival_ns = call_arrived_ns(call);

	struct request request = { .began_ns = began.arrival_ns,
				   .queued_ns = began.read_ns - began.arrival_ns,
				   .id = call->parser.id,
				   .protocol = call->parser.protocol,
				   .outcome = OUTCOME_UNKNOWN };

	connection->protocol = request.protocol;
	request_add(connection, call->sk, &request);
}

__noinline int call_handle_events(void)
{
	struct socket_call *call = socket_call();
	struct connection *connection = call ? connection_at(call->sk) : NULL;

	if (!connection)
		return 0;

	const struct protocol_call *parser = &call->parser;

	if (parser->events & PROTOCOL_BEGINS && call->is_target)
		call_begin_request(call, connection);

	struct request *request = request_find(connection, call->sk, parser->id);

	if (request && parser->id != TURN_ID) {
		if (parser->events & PROTOCOL_VERB)
			request->verb = parser->verb;
		if (request_config.wants_paths && parser->events & PROTOCOL_PATH)
			request->path = call_path_id();
		if (parser->events & PROTOCOL_STATUS) {
			request->status = parser->status;
			request->outcome = parser->outcome;
		}
		if (request_config.as_client && call->is_inbound &&
		    parser->events & PROTOCOL_ANSWERED)
			request->queued_ns = call->now_ns - call_arrived_ns(call);
		if (parser->events & (PROTOCOL_ANSWERED | PROTOCOL_DROPPED)) {
			u32 ending = parser->events & PROTOCOL_ANSWERED ? REQUEST_ANSWERED
									: REQUEST_FORGOTTEN;

			/* What else the server says must not answer it again, as a turn. */
			if (request_end(call->sk, parser->id, ending, call->now_ns) <= 0)
				connection->turn_began_ns = 0;
			connection->overlaps = 0;
		}
	}
	if (parser->events & PROTOCOL_LOST)
		call->forgotten += requests_end_all(call->sk, REQUEST_FORGOTTEN, 0);
	return 0;
}

__noinline int call_fill_window(void)
{
	struct socket_call *call = socket_call();

	if (!call)
		return 0;

	u32 offset = protocol__offset(&call->parser);
	int copied = payload_copy(&call->payload, offset, call->size - offset,
				  protocol__window(&call->parser), PROTOCOL_WINDOW);

	if (copied >= 0)
		protocol__filled(&call->parser, copied);
	return 0;
}

struct split_token {
	u64 words[PROTOCOL_TOKEN / 8];
};

/* By socket and direction. They are payload, so not in the connections, which user space reads. */
DEFINE_MAP(request_tokens, BPF_MAP_TYPE_LRU_HASH, u64, struct split_token, MAX_SPLIT_TOKENS, 0);

__noinline int call_restore_token(void)
{
	struct socket_call *call = socket_call();

	if (!call)
		return 0;

	u64 key = call->sk + call->is_inbound;
	const struct split_token *kept = bpf_map_lookup_elem(&request_tokens, &key);

	if (kept)
		parser__copy(call->parser.token, kept, sizeof(*kept));
	/* One that was evicted, even just now, leaves the parser with bytes that it cannot see. */
	if (bpf_map_delete_elem(&request_tokens, &key))
		protocol__filled(&call->parser, 0);
	return 0;
}

__noinline int call_keep_token(void)
{
	struct socket_call *call = socket_call();

	if (!call)
		return 0;

	u64 key = call->sk + call->is_inbound;

	bpf_map_update_elem(&request_tokens, &key, call->parser.token, BPF_ANY);
	return 0;
}

/* Returns whether the call is done. */
__noinline int call_parse_round(void)
{
	const struct socket_call *call = socket_call();

	for (int i = 0; call && i < STEPS_PER_ROUND; i++) {
		int next = protocol__next();

		if (next == PROTOCOL_DONE)
			return true;
		if (next == PROTOCOL_NEEDS_BYTES)
			call_fill_window();
		else if (call->parser.events & ~PROTOCOL_SENT) /* which times nothing */
			call_handle_events();
	}
	return !call;
}

/* Whether a TLS client speaks anew though its brief message got no reply, as in HTTP/2. */
static __always_inline bool turn_is_skipped(const struct connection *connection, u64 arrived_ns)
{
	return connection->protocol == PROTOCOL_TLS && connection->ask_size >= MIN_BRIEF_RECORD &&
	       connection->ask_size <= MAX_BRIEF_RECORD &&
	       arrived_ns > connection->turn_began_ns + MESSAGE_GAP_NS &&
	       !protocol__may_be_notice(&connection->parser);
}

static __always_inline void turn_ask(struct connection *connection, const struct socket_call *call,
				     u64 arrived_ns, bool was_idle)
{
	if (turn_is_answered(connection) && !turns_overlap(connection)) {
		if (connection->is_turn)
			request_end(call->sk, TURN_ID, REQUEST_ANSWERED,
				    connection->turn_answered_ns);
		connection->overlaps -= !!connection->overlaps;
	}
	connection->unasked = 0;
	if (turn_is_answered(connection) || !connection->turn_began_ns || was_idle) {
		connection->turn_answered_ns = 0;
		connection->turn_queued_ns = call->now_ns - arrived_ns;
		connection->turn_began_ns = call->is_target ? arrived_ns : 0;
		connection->is_flowing = false;
		connection->ask_size = 0;
	} else if (turn_is_skipped(connection, arrived_ns)) {
		connection->overlaps = MAX_OVERLAPS + 1;
	} else if (arrived_ns > connection->turn_began_ns + TURN_FLOW_NS) {
		connection->is_flowing = true;
	}

	u64 size = (u64)connection->ask_size + call->size;

	connection->ask_size = size < 255 ? size : 255;
}

/* Whether more had come from the client before the server's previous call. */
static __always_inline bool turn_was_overtaken(struct connection *connection, u64 now_ns)
{
	u64 previous_ns = connection->turn_answered_ns
				  ?: connection->turn_began_ns + connection->turn_queued_ns;
	u64 newest = *arrival_newest(connection);
	u64 came_ns = arrival_time(newest, now_ns);

	/* The rest of what the turn began with does not count. */
	return arrivals_count(connection) && arrival_beyond(newest, connection->received) > 1 &&
	       came_ns < previous_ns && came_ns > connection->turn_began_ns + 1000;
}

static __always_inline void turn_answer(struct connection *connection,
					const struct socket_call *call, bool by_turns)
{
	if (!connection->turn_began_ns) {
		connection->unasked += by_turns && connection->is_turn &&
				       connection->unasked < 255 && call->is_target;
		return;
	}
	if (call->is_inbound)
		connection->turn_queued_ns =
			call->now_ns - connection_arrived_ns(call->sk,
							     call->position + call->size - 1,
							     call->now_ns);
	else if (by_turns && !turns_overlap(connection) &&
		 turn_was_overtaken(connection, call->now_ns))
		connection->overlaps += OVERLAP_WEIGHT;
	connection->is_flowing = turn_is_answered(connection) &&
				 call->now_ns > connection->turn_began_ns + TURN_FLOW_NS;
	connection->turn_answered_ns = call->now_ns;
}

/* Takes the call that socket_call() holds, of `size` bytes. */
__noinline int conversation_feed(u32 size)
{
	struct socket_call *call = socket_call();
	struct connection *connection = call ? connection_at(call->sk) : NULL;

	if (!connection)
		return 0;

	bool was_idle = connection->is_turn ? protocol__may_be_notice(&connection->parser)
					    : connection->open <= 0;
	u64 arrived_ns = call->now_ns;

	call->size = size;
	call->position = connection->received;
	call->forgotten = 0;
	if (call->is_inbound)
		arrived_ns = connection_byte_ns(connection, call->sk, call->position, call->now_ns);
	call->parser.wants_paths = request_config.wants_paths;
	protocol__start(&call->parser, &connection->parser,
			call->is_inbound == request_config.as_client, size,
			(struct protocol_stamp){ arrived_ns, call->now_ns });
	if (protocol__is_in_token(&call->parser))
		call_restore_token();
	for (int i = 0; i < ROUNDS_PER_CALL && !call_parse_round(); i++)
		;

	int timing = protocol__finish(&call->parser, &connection->parser);

	if (protocol__is_in_token(&call->parser))
		call_keep_token();
	if (call->parser.events)
		call_handle_events();
	if (timing == TIMING_STREAM) {
		connection->is_stream = true;
	} else if (timing != TIMING_NONE) {
		if (call->is_inbound == request_config.as_client)
			turn_answer(connection, call, timing == TIMING_TURNS);
		else
			turn_ask(connection, call, arrived_ns, was_idle);
		connection->is_turn = timing == TIMING_TURNS;
		if (!connection->is_turn && connection->open <= 0 &&
		    protocol__is_at_rest(&connection->parser))
			connection->turn_began_ns = 0;
		connection->protocol = call->parser.protocol;
		/* One that the parser gave up on lives on as the turn. */
		if (call->forgotten > connection->is_turn)
			loss_add(LOSS_UNPAIRED, call->forgotten - connection->is_turn);
	}
	if (call->is_inbound) {
		connection->received += size;
		arrivals_seek(connection, connection->received);
	} else {
		connection->sent += size;
	}
	return 0;
}

/*
 * Bytes were received with no call that we saw, as by splice(). They count as read on arrival.
 * Inlined, because the parsers' calls nest as deep as old kernels allow.
 */
static __always_inline void conversation_catch_up(const struct connection *connection,
						  struct socket_call *call, u32 size)
{
	u64 now_ns = call->now_ns;
	bool is_inbound = call->is_inbound;
	u32 position = connection->received + (request_config.as_client ? size - 1 : 0);

	call->payload = (struct payload){};
	call->now_ns = connection_arrived_ns(call->sk, position, now_ns);
	call->is_inbound = true;
	conversation_feed(size);
	call->is_inbound = is_inbound;
	call->now_ns = now_ns;
}

/* Bytes have passed, and nothing says when. Whatever was open is lost, and parsing starts anew. */
__noinline int conversation_restart(u64 sk)
{
	struct connection *connection = connection_at(sk);

	if (!connection)
		return 0;

	u32 lost = requests_end_all(sk, REQUEST_FORGOTTEN, 0);

	loss_add(LOSS_UNPAIRED, lost ?: connection->is_turn && connection->turn_began_ns);
	connection->turn_began_ns = connection->turn_answered_ns = 0;
	bpf_probe_read_kernel(&connection->parser, sizeof(connection->parser),
			      &fresh_connection.parser);
	return 0;
}
