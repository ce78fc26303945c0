/*
 * Guesses a protocol from the first bytes of a turn. Its parser then reads them again, and no
 * request is answered unless that accepts both the request and its reply.
 */
#pragma once

#include "bpf/abi/net/protocols/memcached.h"
#include "bpf/abi/net/protocols/mysql.h"
#include "bpf/abi/net/protocols/tls.h"

#define RECOGNIZE_BINARY 5 /* no request of a binary protocol is shorter */

enum recognize_state {
	RECOGNIZE_NEW,
	RECOGNIZE_HEAD,
	RECOGNIZE_TEXT,
};

PARSER_INLINE bool recognize__is_postgres(const struct protocol_call *call)
{
	const __u8 *head = call->token;

	if (!head[0]) /* a start-up packet's length, then version 3 or a special request */
		return !head[1] && head[2] < 40 && token__be16(call, 2) >= 8 &&
		       (head[4] == 0 || head[4] == 4);
	if (head[0] == 'X')
		return token__be32(call, 1) == 4;
	return (head[0] == 'Q' || head[0] == 'P' || head[0] == 'B') && !head[1] && head[2] < 16 &&
	       token__be32(call, 1) > 4;
}

/* The preface, or a frame that a client sends first after a pause: HEADERS, WINDOW_UPDATE, PING. */
PARSER_INLINE bool recognize__is_http2(const struct protocol_call *call)
{
	const __u8 *head = call->token;
	__u32 start = token__be32(call, 0);

	return TOKEN_HAS(call, 0, "PRI *") || (start == 0x408 && !head[4]) ||
	       (start == 0x806 && head[4] <= 1) ||
	       (!head[0] && head[1] < 64 && start >> 8 && head[3] == 1 && (head[4] & ~0x21) == 4);
}

PARSER_FUNCTION int recognize__binary(void)
{
	const struct protocol_call *call = protocol_call();

	if (!call)
		return PROTOCOL_UNKNOWN;

	const __u8 *head = call->token;
	bool is_mysql = mysql__may_start(call);

	/* SSL 3.0 is gone, and a MySQL query of 790 bytes starts as that did. */
	if (tls__is_header(call) && head[0] >= TLS_HANDSHAKE && head[2])
		return PROTOCOL_TLS;
	if (recognize__is_http2(call))
		return PROTOCOL_HTTP2;
	if (head[0] == '*' && head[1] != '0' && parser__is_digit(head[1]) &&
	    (parser__is_digit(head[2]) || TOKEN_HAS(call, 2, "\r\n$")))
		return PROTOCOL_REDIS;
	if (token__be16(call, 0) == 0x0101 && !head[2] && head[3] && !head[4])
		return PROTOCOL_FASTCGI;
	if (recognize__is_postgres(call)) {
		/* "Q\0\0\0\3" could start either. MySQL reads the header alone, or the packet. */
		bool fits_mysql = call->size == 1U + head[0] + 3 || call->size == head[0];

		return is_mysql && fits_mysql ? PROTOCOL_MYSQL : PROTOCOL_POSTGRES;
	}
	if (is_mysql)
		return PROTOCOL_MYSQL;
	return memcached__may_be_binary(call) ? PROTOCOL_MEMCACHED : PROTOCOL_UNKNOWN;
}

PARSER_INLINE __u8 recognize__text(const struct protocol_call *call)
{
	__u32 length = token__letters(0);
	__u16 verb = token__verb(0, length);
	const __u8 *rest = token__from(call, length);
	bool is_upper_case = call->token[0] <= 'Z';

	if (length + 1 >= call->length || (rest[0] != ' ' && rest[0] != '\r'))
		return PROTOCOL_UNKNOWN;
	if (is_upper_case && rest[0] == ' ' &&
	    (rest[1] == '/' || verb == VERB_CONNECT || verb == VERB_OPTIONS ||
	     (length + 7 <= call->length && BYTES_ARE(rest + 1, "http:/", 0))))
		return PROTOCOL_HTTP1;
	if (!verb)
		return PROTOCOL_UNKNOWN;
	/* "get key" is also Redis's inline form, which only the reply gives away. */
	if (!is_upper_case && memcached__is_command(verb) &&
	    call->choice.failed != PROTOCOL_MEMCACHED)
		return PROTOCOL_MEMCACHED;
	return PROTOCOL_REDIS;
}

/* Puts the token back before the window's next byte, for the protocol's parser. */
PARSER_FUNCTION int recognize__hand_over(int protocol)
{
	struct protocol_call *call = protocol_call();

	if (!call || protocol == PROTOCOL_UNKNOWN)
		return false;

	struct protocol_stamp began = call->own.began;
	__u64 length = parser__at_most(call->length, PROTOCOL_REPLAY);

	call->at -= length;
	call->left += length;

	__u8 *to = call->window + parser__at_most(call->at, PROTOCOL_REPLAY + PROTOCOL_WINDOW);

	PARSER_LOOP
	for (__u64 i = 0; i < length; i++)
		to[i] = call->token[i];
	parser__become(call, protocol, PHASE_READY);
	call->own.began = began;
	call->own.is_stamped = true;
	return true;
}

PARSER_INLINE bool unknown__request(struct protocol_call *call)
{
	__u8 protocol;

	switch (call->own.state) {
	case RECOGNIZE_NEW:
		return call->choice.phase != PHASE_MID_TURN &&
		       parser__take(call, RECOGNIZE_HEAD, RECOGNIZE_BINARY);
	case RECOGNIZE_HEAD:
		protocol = recognize__binary();
		if (protocol || !parser__is_letter(call->token[0]) || call->last == '\n')
			return recognize__hand_over(protocol);
		call->own.held = RECOGNIZE_BINARY;
		call->own.stop = '\n';
		return parser__take(call, RECOGNIZE_TEXT, PROTOCOL_REPLAY - RECOGNIZE_BINARY);
	default:
		return recognize__hand_over(recognize__text(call));
	}
}

/* Only MySQL's server speaks first. */
PARSER_INLINE bool unknown__reply(struct protocol_call *call)
{
	if (call->choice.phase != PHASE_FRESH || call->peer.state)
		return false;
	if (call->own.state == RECOGNIZE_NEW)
		return parser__take(call, RECOGNIZE_HEAD, RECOGNIZE_BINARY);
	return mysql__is_greeting(call) && recognize__hand_over(PROTOCOL_MYSQL);
}

DEFINE_PARSER(unknown)
