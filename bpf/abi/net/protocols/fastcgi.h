/*
 * FastCGI, one request at a time. The status is that of the "Status:" header, or 200 without one.
 * `length` is what is left of the record's content, and `sequence` is its padding.
 * On the reply side `code` is 1 in the middle of a line.
 */
#pragma once

#include "bpf/abi/net/protocols/token.h"

#define FASTCGI_HEADER_SIZE 8

enum fastcgi_type {
	FASTCGI_BEGIN_REQUEST = 1,
	FASTCGI_END_REQUEST = 3,
	FASTCGI_PARAMS,
	FASTCGI_STDIN,
	FASTCGI_STDOUT,
	FASTCGI_LAST_TYPE = 11,
};

enum fastcgi_state {
	FASTCGI_NEW,
	FASTCGI_HEADER,
	FASTCGI_SIZES,
	FASTCGI_LONG_SIZE,
	FASTCGI_NAME, /* `count` is the value's size, and `code` the name's */
	FASTCGI_METHOD,
	FASTCGI_URI,
	FASTCGI_LINE,
	FASTCGI_RESULT,
	FASTCGI_END,
};

enum fastcgi_flag {
	FASTCGI_HAS_METHOD = 1,
	FASTCGI_HAS_URI = 2,
	FASTCGI_HAS_ALL = 3, /* or no more can be read */
};

PARSER_INLINE bool fastcgi__next_record(struct protocol_call *call)
{
	call->own.skip += call->own.length + call->own.sequence;
	call->own.length = call->own.sequence = 0;
	return parser__take(call, FASTCGI_HEADER, FASTCGI_HEADER_SIZE);
}

/* Takes from the record. What runs on into the next one is not followed. */
PARSER_INLINE bool fastcgi__take(struct protocol_call *call, __u8 state, __u64 skip, __u64 size)
{
	if (skip + size > call->own.length) {
		if (skip != call->own.length || state != FASTCGI_SIZES)
			call->own.flags = FASTCGI_HAS_ALL;
		return fastcgi__next_record(call);
	}
	call->own.skip = skip;
	call->own.length -= skip + size;
	return parser__take(call, state, size);
}

/* Returns the record's type, or 0. */
PARSER_INLINE __u8 fastcgi__header(struct protocol_call *call)
{
	call->own.length = token__be16(call, 4);
	call->own.sequence = call->token[6];
	return call->token[0] == 1 && call->token[1] <= FASTCGI_LAST_TYPE ? call->token[1] : 0;
}

PARSER_INLINE bool fastcgi__next_pair(struct protocol_call *call, __u64 skip)
{
	if (call->own.flags == FASTCGI_HAS_ALL)
		return fastcgi__next_record(call);
	return fastcgi__take(call, FASTCGI_SIZES, skip, 2);
}

PARSER_INLINE bool fastcgi__name(struct protocol_call *call, __u32 value_size)
{
	__u32 size = call->own.code;

	call->own.count = value_size;
	if (size == sizeof("REQUEST_METHOD") - 1 || size == sizeof("REQUEST_URI") - 1)
		return fastcgi__take(call, FASTCGI_NAME, 0, size);
	return fastcgi__next_pair(call, (__u64)size + value_size);
}

PARSER_INLINE bool fastcgi__request_header(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u8 type = fastcgi__header(call);

	if (type == FASTCGI_BEGIN_REQUEST) {
		/* Another request id while one is open: they are multiplexed. */
		if (own->length != 8 ||
		    (own->id != call->peer.id && own->marks != token__be16(call, 2)))
			return false;
		own->marks = token__be16(call, 2);
		own->flags = call->wants_paths ? 0 : FASTCGI_HAS_URI;
		parser__begin(call, VERB_OTHER);
	}
	if (type == FASTCGI_PARAMS)
		return fastcgi__next_pair(call, 0);
	if (type == FASTCGI_STDIN && !own->length)
		parser__tell(call, PROTOCOL_SENT, own->id);
	parser__rest(call);
	return type && fastcgi__next_record(call);
}

PARSER_INLINE bool fastcgi__request(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;

	switch (own->state) {
	case FASTCGI_HEADER:
		return fastcgi__request_header(call);
	case FASTCGI_SIZES:
		own->code = call->token[0];
		own->count = call->token[1] & 0x7f;
		if (own->code >= 0x80) {
			own->flags = FASTCGI_HAS_ALL;
			return fastcgi__next_record(call);
		}
		return call->token[1] >= 0x80 ? fastcgi__take(call, FASTCGI_LONG_SIZE, 0, 3)
					      : fastcgi__name(call, own->count);
	case FASTCGI_LONG_SIZE:
		return fastcgi__name(call,
				     own->count << 24 | token__be16(call, 0) << 8 | call->token[2]);
	case FASTCGI_NAME:
		if (TOKEN_HAS(call, 0, "REQUEST_METHOD"))
			return fastcgi__take(call, FASTCGI_METHOD, 0, own->count);
		if (call->length == 11 && TOKEN_HAS(call, 0, "REQUEST_URI"))
			return fastcgi__take(call, FASTCGI_URI, 0, own->count);
		return fastcgi__next_pair(call, own->count);
	case FASTCGI_METHOD:
		parser__tell_verb(call, token__verb(0, call->length));
		own->flags |= FASTCGI_HAS_METHOD;
		return fastcgi__next_pair(call, 0);
	case FASTCGI_URI:
		token__tell_path();
		own->flags |= FASTCGI_HAS_URI;
		return fastcgi__next_pair(call, 0);
	default:
		return fastcgi__next_record(call);
	}
}

PARSER_INLINE bool fastcgi__next_line(struct protocol_call *call)
{
	if (call->own.flags || !call->own.length)
		return fastcgi__next_record(call);
	call->own.stop = '\n';
	return parser__take(call, FASTCGI_LINE, call->own.length);
}

PARSER_INLINE bool fastcgi__line(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;

	own->length -= call->length;
	if (call->last != '\n') { /* it goes on in the next record, whose header takes the token */
		own->flags =
			call->length < sizeof("status: 200") || TOKEN_HAS_FOLDED(call, 0, "status:")
				? FASTCGI_HAS_ALL
				: 0;
		own->code = 1;
		return fastcgi__next_record(call);
	}
	if (own->code) {
		own->code = 0;
	} else if (TOKEN_HAS_FOLDED(call, 0, "status:") || token__is_empty_line(call)) {
		__s64 status =
			call->length <= 2 ? 200 : token__number(7 + (call->token[7] == ' '), 10);

		if (status >= 100 && status <= 999)
			parser__tell_status(call, status, status >= 500);
		own->flags = FASTCGI_HAS_ALL;
	}
	return fastcgi__next_line(call);
}

PARSER_INLINE bool fastcgi__reply(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u8 type;

	switch (own->state) {
	case FASTCGI_HEADER:
		type = fastcgi__header(call);
		if (!type || (token__be16(call, 2) && parser__awaited(call) <= 0))
			return false;
		if (type == FASTCGI_END_REQUEST)
			return own->length == 8 && parser__awaited(call) > 0 &&
			       fastcgi__take(call, FASTCGI_RESULT, 0, 8);
		return type == FASTCGI_STDOUT ? fastcgi__next_line(call)
					      : fastcgi__next_record(call);
	case FASTCGI_LINE:
		return fastcgi__line(call);
	case FASTCGI_RESULT:
		if (call->token[4]) /* it was refused */
			parser__tell_status(call, 0, true);
		return parser__skip(call, FASTCGI_END, own->sequence);
	case FASTCGI_END:
		parser__answer(call);
		own->flags = own->code = own->sequence = 0;
		return fastcgi__next_record(call);
	default:
		return fastcgi__next_record(call);
	}
}

DEFINE_PARSER(fastcgi)
