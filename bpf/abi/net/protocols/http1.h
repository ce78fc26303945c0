/* HTTP/1.0 and 1.1 (RFC 9112). An error is a status of 500 or more. */
#pragma once

#include "bpf/abi/net/protocols/http2.h"

enum http1_state {
	HTTP1_NEW,
	HTTP1_FIRST, /* the method, or the status line */
	HTTP1_TARGET,
	HTTP1_VERSION,
	HTTP1_HEADER,
	HTTP1_CHUNK_SIZE,
	HTTP1_CHUNK_END,
	HTTP1_TRAILER,
	HTTP1_END,
	HTTP1_UNTIL_CLOSE,
};

enum http1_flag {
	HTTP1_HAS_LENGTH = 1, /* in `count` */
	HTTP1_IS_CHUNKED = 2,
	HTTP1_TO_HTTP2 = 4,
};

enum http1_mark {
	HTTP1_MARK_HEAD = 1,
	HTTP1_MARK_CONNECT,
};

PARSER_INLINE bool http1__line(struct protocol_call *call, __u8 state)
{
	return parser__take_until(call, state, '\n');
}

PARSER_INLINE bool http1__await(struct protocol_call *call)
{
	call->own.flags = 0;
	call->own.count = 0;
	return parser__take_until(call, HTTP1_FIRST, call->is_reply ? '\n' : ' ');
}

PARSER_INLINE bool http1__end(struct protocol_call *call)
{
	if (call->is_reply)
		parser__answer(call);
	else
		parser__sent(call);
	return http1__await(call);
}

PARSER_INLINE bool http1__length(struct protocol_call *call)
{
	__u32 offset = sizeof("content-length:") - 1;

	PARSER_LOOP
	for (int i = 0; i < 8 && offset < call->length && *token__from(call, offset) <= ' '; i++)
		offset++;

	__s64 length = token__number(offset, 10);

	call->own.count = length;
	call->own.flags |= HTTP1_HAS_LENGTH;
	return length >= 0;
}

PARSER_INLINE bool http1__header(struct protocol_call *call)
{
	http1__line(call, HTTP1_HEADER);
	if (TOKEN_HAS_FOLDED(call, 0, "content-length:"))
		return http1__length(call);
	if (TOKEN_HAS_FOLDED(call, 0, "transfer-encoding:")) {
		const __u8 *last_word = token__from(call, token__text_length(call) - 7);

		call->own.flags |= HTTP1_IS_CHUNKED;
		return call->length <= PROTOCOL_TOKEN && BYTES_ARE(last_word, "chunked", 0x20);
	}
	if (TOKEN_HAS_FOLDED(call, 0, "upgrade: h2c"))
		call->own.flags |= HTTP1_TO_HTTP2;
	return call->token[0] >= ' ' || call->token[0] == '\t';
}

/* After the empty line. */
PARSER_INLINE bool http1__body(struct protocol_call *call)
{
	__u8 flags = call->own.flags;

	if (flags & HTTP1_IS_CHUNKED)
		return http1__line(call, HTTP1_CHUNK_SIZE);
	if (call->is_reply && !(flags & HTTP1_HAS_LENGTH))
		return parser__skip(call, HTTP1_UNTIL_CLOSE, ~0ULL);
	return parser__skip(call, HTTP1_END, call->own.count);
}

PARSER_INLINE bool http1__reply_body(struct protocol_call *call)
{
	__u8 mark = parser__oldest_mark(call);
	__u16 status = call->own.code;

	/* The request that asked for HTTP/2 is answered there, as stream 1. */
	if (status == 101 && (call->own.flags & HTTP1_TO_HTTP2) && call->peer.id == 1)
		return http2__upgrade(call);
	if (status < 200 && status != 101)
		return http1__await(call);
	parser__tell_status(call, status, status >= 500);
	if (status == 101 || (mark == HTTP1_MARK_CONNECT && status < 300)) {
		parser__answer(call);
		return parser__become_stream(call);
	}
	if (mark == HTTP1_MARK_HEAD || status == 204 || status == 304)
		return http1__end(call);
	return http1__body(call);
}

/* All that follows the first line. */
PARSER_INLINE bool http1__message(struct protocol_call *call)
{
	bool is_empty = token__is_empty_line(call);
	__s64 size;

	switch (call->own.state) {
	case HTTP1_NEW:
		return http1__await(call);
	case HTTP1_HEADER:
		if (!is_empty)
			return http1__header(call);
		return call->is_reply ? http1__reply_body(call) : http1__body(call);
	case HTTP1_CHUNK_SIZE:
		size = token__number(0, 16);
		call->own.skip = size;
		return size >= 0 && http1__line(call, size ? HTTP1_CHUNK_END : HTTP1_TRAILER);
	case HTTP1_CHUNK_END:
		return is_empty && http1__line(call, HTTP1_CHUNK_SIZE);
	case HTTP1_TRAILER:
		return is_empty ? http1__end(call) : http1__line(call, HTTP1_TRAILER);
	case HTTP1_END:
		return http1__end(call);
	default:
		return false;
	}
}

PARSER_INLINE bool http1__request_line(struct protocol_call *call)
{
	__u16 verb = call->own.code;

	if (call->own.state == HTTP1_VERSION)
		return TOKEN_HAS(call, 0, "HTTP/1.") && token__text_length(call) == 8 &&
		       http1__line(call, HTTP1_HEADER);
	if (call->own.state == HTTP1_TARGET) {
		parser__begin(call, verb);
		token__tell_path();
		return call->last == ' ' && http1__line(call, HTTP1_VERSION) &&
		       parser__mark(call, verb == VERB_HEAD	 ? HTTP1_MARK_HEAD
					  : verb == VERB_CONNECT ? HTTP1_MARK_CONNECT
								 : 0);
	}
	if (token__is_empty_line(call)) { /* old clients send one after a body */
		parser__rest(call);
		return http1__await(call);
	}
	call->own.code = token__verb(0, call->length - 1);
	return call->last == ' ' && call->length > 3 && token__letters(0) == call->length - 1 &&
	       parser__take_until(call, HTTP1_TARGET, ' ');
}

PARSER_INLINE bool http1__status_line(struct protocol_call *call)
{
	if (!TOKEN_HAS(call, 0, "HTTP/1.") || !TOKEN_HAS(call, 8, " ") ||
	    parser__awaited(call) <= 0)
		return false;

	__s64 status = token__number(9, 10);

	call->own.code = status;
	return status >= 100 && status <= 999 && http1__line(call, HTTP1_HEADER);
}

PARSER_INLINE bool http1__request(struct protocol_call *call)
{
	bool is_first_line = call->own.state >= HTTP1_FIRST && call->own.state <= HTTP1_VERSION;

	return is_first_line ? http1__request_line(call) : http1__message(call);
}

PARSER_INLINE bool http1__reply(struct protocol_call *call)
{
	return call->own.state == HTTP1_FIRST ? http1__status_line(call) : http1__message(call);
}

DEFINE_PARSER(http1)
