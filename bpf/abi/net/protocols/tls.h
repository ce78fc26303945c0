/*
 * TLS, which can only be timed by turns. This tells records of data from the handshake, tickets
 * and alerts, and finds HTTP/2 beneath, whose turns mean nothing. TLS 1.3 disguises all of those
 * as data, so there it goes by their order and sizes.
 *
 * `length` is what is left of the record, and `sequence` counts the first few records of data.
 * `marks` is whether the last of those may be a notice.
 */
#pragma once

#include "bpf/abi/net/protocols/token.h"

#define TLS_HEADER_SIZE 5
#define TLS_MAX_RECORD (16384 + 2048)
#define TLS_ALPN 16
#define TLS_RESUMPTION_MODES 45
#define TLS12_OVERHEAD 24 /* with AES-GCM */
#define TLS13_OVERHEAD 17
#define TLS13_ALERT_SIZE (TLS13_OVERHEAD + 2)
#define TLS_FIRST_RECORDS 4

enum tls_type {
	TLS_CHANGE_CIPHER = 20,
	TLS_ALERT,
	TLS_HANDSHAKE,
	TLS_DATA,
};

enum tls_state {
	TLS_NEW,
	TLS_HEADER,
	TLS_HELLO,
	TLS_SESSION,
	TLS_CIPHERS,
	TLS_COMPRESSIONS,
	TLS_EXTENSION,
	TLS_PROTOCOLS,
};

enum tls_flag {
	TLS_IN_DATA = 1,
	TLS_SAID_HELLO = 2,
	TLS_NAMES_HTTP2 = 4,
	TLS_ONLY_HTTP2 = 8,
	TLS_IS_13 = 16,	   /* on the reply side */
	TLS_FINISHED = 32, /* on the request side, where `code` counts the records before it */
	TLS_PINGED = 64,
	TLS_WANTS_TICKETS = 128,
};

PARSER_INLINE bool tls__is_header(const struct protocol_call *call)
{
	const __u8 *head = call->token;

	return head[0] >= TLS_CHANGE_CIPHER && head[0] <= TLS_DATA && head[1] == 3 &&
	       head[2] <= 3 && token__be16(call, 3) <= TLS_MAX_RECORD;
}

PARSER_INLINE bool tls__is_in_data(const struct protocol_call *call)
{
	return call->own.flags & TLS_IN_DATA;
}

PARSER_INLINE bool tls__next_record(struct protocol_call *call)
{
	call->own.skip = call->own.length;
	return parser__take(call, TLS_HEADER, TLS_HEADER_SIZE);
}

/* Takes from a hello. One that goes on in another record is not followed. */
PARSER_INLINE bool tls__take(struct protocol_call *call, __u8 state, __u32 skip, __u32 size)
{
	if (skip + size > call->own.length)
		return tls__next_record(call);
	call->own.skip = skip;
	call->own.length -= skip + size;
	return parser__take(call, state, size);
}

/* A list's size, then each name after its own. Clients put "h2" first or second. */
PARSER_INLINE void tls__note_protocols(struct protocol_call *call)
{
	__u32 second = 3 + call->token[2];

	if (TOKEN_HAS(call, 2, "\2h2") ||
	    (second + 3 <= call->length && BYTES_ARE(token__from(call, second), "\2h2", 0)))
		call->own.flags |= TLS_NAMES_HTTP2;
	if ((call->length == 5 && TOKEN_HAS(call, 2, "\2h2")) || TOKEN_HAS(call, 2, "\10grpc-exp"))
		call->own.flags |= TLS_ONLY_HTTP2;
}

PARSER_INLINE bool tls__hello(struct protocol_call *call)
{
	switch (call->own.state) {
	case TLS_HELLO:
		if (call->token[0] != 1 + call->is_reply || call->token[4] != 3)
			return tls__next_record(call);
		call->own.flags |= TLS_SAID_HELLO;
		return tls__take(call, TLS_SESSION, 32, 1);
	case TLS_SESSION:
		return tls__take(call, TLS_CIPHERS, call->token[0], 2);
	case TLS_CIPHERS: /* the server's choice, or the size of the client's list */
		if (!call->is_reply)
			return tls__take(call, TLS_COMPRESSIONS, token__be16(call, 0), 1);
		if (call->token[0] == 0x13)
			call->own.flags |= TLS_IS_13;
		return tls__take(call, TLS_EXTENSION, 1 + 2, 4);
	case TLS_COMPRESSIONS:
		return tls__take(call, TLS_EXTENSION, call->token[0] + 2, 4);
	case TLS_EXTENSION:
		if (token__be16(call, 0) == TLS_RESUMPTION_MODES)
			call->own.flags |= TLS_WANTS_TICKETS;
		if (token__be16(call, 0) == TLS_ALPN)
			return tls__take(call, TLS_PROTOCOLS, 0, token__be16(call, 2));
		return tls__take(call, TLS_EXTENSION, token__be16(call, 2), 4);
	default:
		if (call->length >= 5)
			tls__note_protocols(call);
		return tls__take(call, TLS_EXTENSION, 0, 4);
	}
}

/* It holds a hash of 32 or 48 bytes. */
PARSER_INLINE bool tls__is_finished(__u32 size)
{
	return size == TLS13_OVERHEAD + 4 + 32 || size == TLS13_OVERHEAD + 4 + 48;
}

/*
 * OpenSSL follows the handshake with one or two tickets of one size, which can cross the first
 * request. Each is 42 bytes and whole cipher blocks. `code` is the size of the record before.
 */
PARSER_INLINE bool tls__is_ticket(const struct protocol_call *call, __u32 size)
{
	const struct protocol_side *own = &call->own;

	if (own->sequence || !(call->peer.flags & TLS_WANTS_TICKETS))
		return false;
	if (own->count)
		return own->count == 1 && size == own->code;
	return tls__is_finished(own->code) && size % 16 == 10 &&
	       (size == 74 || (size > 200 && size < 400));
}

/* Whether a TLS 1.3 record that claims to be data is. */
PARSER_INLINE bool tls__is_real_data(struct protocol_call *call, __u32 size)
{
	struct protocol_side *own = &call->own;

	if (call->is_reply) {
		bool is_ticket = tls__is_ticket(call, size);

		own->count += is_ticket;
		own->code = size;
		/* Nothing answers a client that has not asked yet. */
		return call->peer.sequence && !is_ticket;
	}
	if (own->flags & TLS_FINISHED)
		return true;
	/* A certificate and its proof may come first. */
	if (tls__is_finished(size) || ++own->code == 3)
		own->flags |= TLS_FINISHED;
	return false;
}

/* Sizes of what opens HTTP/2: the preface, or SETTINGS with perhaps a WINDOW_UPDATE and an ack. */
PARSER_INLINE bool tls__is_http2_opening(const struct protocol_call *call, __u32 size)
{
	if (size == 9 || (size == 24 && !call->is_reply && !call->own.sequence))
		return true;
	return call->is_reply && !call->own.sequence && size > 9 && size <= 55 &&
	       (size % 6 == 3 || size % 6 == 4 || size % 6 == 1);
}

PARSER_INLINE bool tls__is_multiplexed(struct protocol_call *call, __u32 size)
{
	const struct protocol_side *client = call->is_reply ? &call->peer : &call->own;
	const struct protocol_side *server = call->is_reply ? &call->own : &call->peer;

	/* Joined in the middle, all that shows is a PING's size in both directions. */
	if (!(server->flags & TLS_SAID_HELLO)) {
		if (size == TLS13_OVERHEAD + 17)
			call->own.flags |= TLS_PINGED;
		return client->flags & server->flags & TLS_PINGED;
	}
	if (!(server->flags & TLS_IS_13))
		return server->flags & TLS_NAMES_HTTP2;
	/* The server's choice is encrypted. */
	return ((client->flags & TLS_ONLY_HTTP2) && !call->is_reply) ||
	       ((client->flags & TLS_NAMES_HTTP2) && call->own.sequence < TLS_FIRST_RECORDS &&
		tls__is_http2_opening(call, size - TLS13_OVERHEAD));
}

/* PostgreSQL's and MySQL's goodbyes take 5 bytes, and the close of a MySQL statement 9. */
PARSER_INLINE bool tls__may_be_notice(__u32 size)
{
	return size == TLS13_OVERHEAD + 5 || size == TLS13_OVERHEAD + 9 ||
	       size == TLS12_OVERHEAD + 5 || size == TLS12_OVERHEAD + 9;
}

PARSER_INLINE bool tls__record(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u8 server_flags = call->is_reply ? own->flags : call->peer.flags;
	__u32 size = own->length = token__be16(call, 3);
	__u8 type = call->token[0];

	if (!tls__is_header(call))
		return false;
	own->flags &= ~TLS_IN_DATA;
	if (type == TLS_HANDSHAKE && !(own->flags & TLS_SAID_HELLO))
		return tls__take(call, TLS_HELLO, 0, 6);
	if (type != TLS_DATA || size == TLS13_ALERT_SIZE)
		return tls__next_record(call);

	bool is_data = !(server_flags & TLS_IS_13) || tls__is_real_data(call, size);
	/* An HTTP/2 server may send its settings unasked. */
	bool may_be_settings = call->is_reply && (call->peer.flags & TLS_FINISHED);

	if ((is_data || may_be_settings) && tls__is_multiplexed(call, size))
		return parser__become_stream(call);
	if (!is_data)
		return tls__next_record(call);
	own->flags |= TLS_IN_DATA;
	own->marks = tls__may_be_notice(size);
	own->sequence += own->sequence < TLS_FIRST_RECORDS;
	call->has_data = true;
	return tls__next_record(call);
}

PARSER_INLINE bool tls__request(struct protocol_call *call)
{
	if (call->own.state == TLS_NEW)
		return tls__next_record(call);
	return call->own.state == TLS_HEADER ? tls__record(call) : tls__hello(call);
}

PARSER_INLINE bool tls__reply(struct protocol_call *call)
{
	return tls__request(call);
}

DEFINE_PARSER(tls)
