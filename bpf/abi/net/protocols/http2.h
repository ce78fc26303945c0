/*
 * HTTP/2 in the clear (RFC 9113), and so gRPC: each stream, from its frames' headers. HPACK's
 * dynamic table is not kept, so a method or status is known only where it is spelled out or comes
 * from the static table. gRPC's own status is in trailers, which leave the outcome unknown.
 *
 * `length` is the frame's stream, `count` its unread size, `flags` its flags. The request side's
 * `id` is the highest stream begun.
 */
#pragma once

#include "bpf/abi/net/protocols/token.h"

#define HTTP2_HEADER_SIZE 9
#define HTTP2_PREFACE_SIZE 24

enum http2_type {
	HTTP2_DATA,
	HTTP2_HEADERS,
	HTTP2_RST_STREAM = 3,
	HTTP2_SETTINGS,
	HTTP2_PING = 6,
	HTTP2_GOAWAY,
	HTTP2_WINDOW_UPDATE,
	HTTP2_LAST_TYPE = 0x10,
};

enum http2_flag {
	HTTP2_END_STREAM = 0x01,
	HTTP2_PADDED = 0x08,
	HTTP2_PRIORITY = 0x20,
};

enum http2_state {
	HTTP2_NEW,
	HTTP2_HEADER,
	HTTP2_FIELDS,
	HTTP2_RESET,
	HTTP2_END,
};

/* On the reply side, whose `id` then says that stream 1 has begun. */
PARSER_INLINE bool http2__upgrade(struct protocol_call *call)
{
	parser__become(call, PROTOCOL_HTTP2, PHASE_READY);
	call->own.id = 1;
	return true;
}

PARSER_INLINE bool http2__await(struct protocol_call *call, __u64 skip)
{
	call->own.skip = skip;
	parser__rest(call);
	return parser__take(call, HTTP2_HEADER, HTTP2_HEADER_SIZE);
}

PARSER_INLINE bool http2__finish_frame(struct protocol_call *call)
{
	if (call->own.flags & HTTP2_END_STREAM)
		return parser__skip(call, HTTP2_END, call->own.count);
	return http2__await(call, call->own.count);
}

PARSER_INLINE bool http2__header(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u32 size = token__be32(call, 0) >> 8, stream = token__be32(call, 5);
	__u8 type = call->token[3];

	if (!call->is_reply && TOKEN_HAS(call, 0, "PRI * HTT"))
		return http2__await(call, HTTP2_PREFACE_SIZE - HTTP2_HEADER_SIZE);
	own->flags = call->token[4];
	own->length = stream;
	own->count = size;
	if (stream >> 31 || type > HTTP2_LAST_TYPE || (own->flags & ~0x2d))
		return false;
	switch (type) {
	case HTTP2_DATA:
		return stream && http2__finish_frame(call);
	case HTTP2_HEADERS:
		own->count -= parser__at_most(size, PROTOCOL_TOKEN);
		return stream && (call->is_reply || stream % 2) &&
		       parser__take(call, HTTP2_FIELDS, size - own->count);
	case HTTP2_RST_STREAM:
		return stream && size == 4 && parser__take(call, HTTP2_RESET, size);
	case HTTP2_SETTINGS:
		return !stream && size % 6 == 0 && http2__await(call, size);
	case HTTP2_PING:
		return !stream && size == 8 && http2__await(call, size);
	default:
		return (type != HTTP2_WINDOW_UPDATE || size == 4) && http2__await(call, size);
	}
}

/* Where the first field starts: after padding's size, a priority, and new sizes of the table. */
PARSER_INLINE __u32 http2__first_field(const struct protocol_call *call)
{
	__u32 at = !!(call->own.flags & HTTP2_PADDED) + (call->own.flags & HTTP2_PRIORITY ? 5 : 0);
	bool continues = false;

	PARSER_LOOP
	for (int i = 0; i < 8 && at < call->length; i++, at++) {
		__u8 byte = *token__from(call, at);

		if (!continues && byte >> 5 != 1)
			break;
		continues = continues ? byte >> 7 : byte == 0x3f;
	}
	return at;
}

/* The static table's entry that names a literal field, or 0. */
PARSER_INLINE __u8 http2__literal_name(__u8 byte)
{
	__u8 index = byte >> 6 == 1 ? byte & 0x3f : byte >> 5 == 0 ? byte & 0x0f : 0;

	return index < 15 ? index : 0;
}

/* The method is one of the first four fields. */
PARSER_INLINE __u16 http2__method(const struct protocol_call *call)
{
	__u32 at = http2__first_field(call);

	PARSER_LOOP
	for (int i = 0; i < 4 && at < call->length; i++) {
		const __u8 *field = token__from(call, at);
		__u8 name = http2__literal_name(field[0]);

		if (field[0] == 0x82 || field[0] == 0x83)
			return field[0] == 0x82 ? VERB_GET : VERB_POST;
		if (field[0] > 0x80 && field[0] < 0xff) {
			at++;
			continue;
		}
		if (!name || at + 2 > call->length || at + 2 + (field[1] & 0x7f) > call->length)
			break;
		if (name == 2 || name == 3)
			return field[1] < 0x80 ? token__verb(at + 2, field[1]) : VERB_OTHER;
		at += 2 + (field[1] & 0x7f);
	}
	return VERB_OTHER;
}

/* Three digits in HPACK's Huffman code: 0 to 2 take five bits from 0, the rest six from 0x19. */
PARSER_INLINE __u32 http2__huffman_status(__u32 bits)
{
	__u32 status = 0;

	PARSER_UNROLL
	for (int i = 0; i < 3; i++) {
		bool is_short = bits >> 27 <= 2;
		__u32 digit = is_short ? bits >> 27 : (bits >> 26) - 0x19 + 3;

		if (!is_short && (digit < 3 || digit > 9))
			return 0;
		status = status * 10 + digit;
		bits <<= is_short ? 5 : 6;
	}
	return status;
}

/* The status is the first field. 0 if it cannot be read. */
PARSER_INLINE __u32 http2__status(const struct protocol_call *call)
{
	static const __u16 indexed[] = { 200, 204, 206, 304, 400, 404, 500 };
	__u32 at = http2__first_field(call);
	const __u8 *field = token__from(call, at);

	if (at < call->length && field[0] >= 0x88 && field[0] <= 0x8e)
		return indexed[parser__at_most(field[0] - 0x88, 6)];
	if (at + 2 > call->length || http2__literal_name(field[0]) < 8 ||
	    at + 2 + (field[1] & 0x7f) > call->length)
		return 0;
	if (field[1] == 0x82 || field[1] == 0x83)
		return http2__huffman_status((__u32)field[2] << 24 | field[3] << 16 |
					     (field[1] == 0x83 ? field[4] : 0xff) << 8);
	if (field[1] != 3 || !parser__is_digit(field[2]) || !parser__is_digit(field[3]) ||
	    !parser__is_digit(field[4]))
		return 0;
	return (field[2] - '0') * 100 + (field[3] - '0') * 10 + field[4] - '0';
}

/* What both directions do alike. */
PARSER_INLINE bool http2__frame(struct protocol_call *call)
{
	if (call->own.state == HTTP2_HEADER)
		return http2__header(call);
	if (call->own.state == HTTP2_END)
		parser__tell(call, call->is_reply ? PROTOCOL_ANSWERED : PROTOCOL_SENT,
			     call->own.length);
	if (call->own.state == HTTP2_RESET) { /* a stream that is still open has failed */
		call->status = 0;
		call->outcome = token__be32(call, 0) ? OUTCOME_ERROR : OUTCOME_UNKNOWN;
		parser__tell(call, PROTOCOL_STATUS | PROTOCOL_ANSWERED, call->own.length);
	}
	return http2__await(call, 0);
}

PARSER_INLINE bool http2__request(struct protocol_call *call)
{
	if (call->own.state != HTTP2_FIELDS)
		return http2__frame(call);
	if (call->own.length > call->own.id && call->own.length > call->peer.id) {
		call->own.id = call->own.length - 1;
		parser__begin(call, http2__method(call));
	}
	return http2__finish_frame(call);
}

PARSER_INLINE bool http2__reply(struct protocol_call *call)
{
	if (call->own.state != HTTP2_FIELDS)
		return http2__frame(call);

	__u32 status = http2__status(call);
	/* A 200 with no body is also how gRPC fails. */
	bool is_known = status >= 200 && (status != 200 || !(call->own.flags & HTTP2_END_STREAM));

	call->status = status;
	call->outcome = !is_known ? OUTCOME_UNKNOWN : status >= 500 ? OUTCOME_ERROR : OUTCOME_OK;
	parser__tell(call, PROTOCOL_STATUS, call->own.length);
	return http2__finish_frame(call);
}

DEFINE_PARSER(http2)
