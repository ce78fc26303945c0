/*
 * memcached's text, meta and binary protocols. A miss is no error. A command with "noreply" is not
 * counted. A quiet one may or may not be answered, so a batch with one is left to be a turn.
 */
#pragma once

#include "bpf/abi/net/protocols/token.h"

#define MEMCACHED_HEADER_SIZE 24
#define MEMCACHED_REQUEST_MAGIC 0x80
#define MEMCACHED_REPLY_MAGIC 0x81
#define MEMCACHED_STAT 0x10

enum memcached_state {
	MEMCACHED_NEW,
	MEMCACHED_MAGIC,
	MEMCACHED_FIRST_WORD,
	MEMCACHED_WORD, /* `sequence` is its place, and `length` that of the value's size */
	MEMCACHED_REST_OF_LINE,
	MEMCACHED_HEADER,
	MEMCACHED_END,
};

enum memcached_flag {
	MEMCACHED_IS_BINARY = 1,
	MEMCACHED_NO_REPLY = 2,
	MEMCACHED_IS_LAST = 4, /* of its reply's lines */
};

PARSER_INLINE bool memcached__is_meta(__u16 verb)
{
	return verb == VERB_MG || verb == VERB_MS || verb == VERB_MD || verb == VERB_MA ||
	       verb == VERB_MN || verb == VERB_ME;
}

PARSER_INLINE bool memcached__stores(__u16 verb)
{
	return verb == VERB_SET || verb == VERB_ADD || verb == VERB_REPLACE ||
	       verb == VERB_APPEND || verb == VERB_PREPEND || verb == VERB_CAS;
}

PARSER_INLINE bool memcached__retrieves(__u16 verb)
{
	return verb == VERB_GET || verb == VERB_GETS || verb == VERB_GAT || verb == VERB_GATS;
}

PARSER_INLINE bool memcached__is_command(__u16 verb)
{
	return memcached__is_meta(verb) || memcached__stores(verb) || memcached__retrieves(verb) ||
	       verb == VERB_DELETE || verb == VERB_INCR || verb == VERB_DECR ||
	       verb == VERB_TOUCH || verb == VERB_STATS || verb == VERB_VERSION ||
	       verb == VERB_FLUSH_ALL || verb == VERB_QUIT;
}

/* By the magic, the opcode, and the sizes of the key and the extras. */
PARSER_INLINE bool memcached__may_be_binary(const struct protocol_call *call)
{
	const __u8 *head = call->token;

	return head[0] == MEMCACHED_REQUEST_MAGIC && head[1] <= 0x24 && !head[2] &&
	       (head[4] == 0 || head[4] == 4 || head[4] == 8 || head[4] == 20);
}

PARSER_INLINE bool memcached__await(struct protocol_call *call)
{
	call->own.flags &= MEMCACHED_IS_BINARY;
	call->own.count = call->own.length = call->own.sequence = 0;
	if (call->own.flags)
		return parser__take(call, MEMCACHED_HEADER, MEMCACHED_HEADER_SIZE);
	return parser__take_until(call, MEMCACHED_FIRST_WORD, ' ');
}

/* The first byte tells binary from text, and stays in the token. */
PARSER_INLINE bool memcached__choose_form(struct protocol_call *call)
{
	if (call->own.state == MEMCACHED_NEW)
		return parser__take(call, MEMCACHED_MAGIC, 1);
	call->own.flags = call->token[0] >= MEMCACHED_REQUEST_MAGIC ? MEMCACHED_IS_BINARY : 0;
	memcached__await(call);
	call->own.held = 1;
	call->own.want--;
	return true;
}

/* Notes the value's size, if this word is that. */
PARSER_INLINE bool memcached__word(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;

	if (call->token[0] <= ' ' || own->sequence == 255 || ++own->sequence != own->length)
		return true;

	__s64 size = token__number(0, 10);

	own->count = size + 2;
	return size >= 0;
}

PARSER_INLINE __u16 memcached__binary_verb(__u8 opcode)
{
	static const __u16 verbs[32] = {
		VERB_GET,
		VERB_SET,
		VERB_ADD,
		VERB_REPLACE,
		VERB_DELETE,
		VERB_INCR,
		VERB_DECR,
		VERB_QUIT,
		VERB_FLUSH_ALL,
		[0x0a] = VERB_NOOP,
		VERB_VERSION,
		VERB_GET,
		[0x0e] = VERB_APPEND,
		VERB_PREPEND,
		VERB_STATS,
		[0x1c] = VERB_TOUCH,
		VERB_GAT,
	};

	return opcode >= 0x20 && opcode <= 0x22 ? VERB_AUTH : verbs[parser__at_most(opcode, 31)];
}

PARSER_INLINE bool memcached__skip_body(struct protocol_call *call, __u8 magic)
{
	__u32 size = token__be32(call, 8);

	return call->token[0] == magic && !call->token[2] && !call->token[5] && size < 1U << 30 &&
	       size >= (__u32)call->token[3] + call->token[4] &&
	       parser__skip(call, MEMCACHED_END, size);
}

PARSER_INLINE bool memcached__request_word(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u32 length = token__text_length(call);

	if (own->state == MEMCACHED_FIRST_WORD) {
		own->code = token__verb(0, length);
		own->length = own->code == VERB_MS ? 2 : memcached__stores(own->code) ? 4 : 0;
		if (!length || token__letters(0) != length || own->code == VERB_WATCH)
			return false;
		if (own->code == VERB_QUIT)
			own->flags |= MEMCACHED_NO_REPLY;
		if (memcached__retrieves(own->code) && call->last != '\n')
			return parser__take_until(call, MEMCACHED_REST_OF_LINE, '\n');
	} else if (own->state == MEMCACHED_WORD) {
		if (!memcached__word(call))
			return false;
		/* The first word is a key, which may be spelled like either. */
		bool is_option = own->sequence > 1 || own->code == VERB_FLUSH_ALL;

		if (is_option && length == 1 && call->token[0] == 'q' &&
		    memcached__is_meta(own->code))
			return false;
		if (is_option && length == 7 && TOKEN_HAS(call, 0, "noreply"))
			own->flags |= MEMCACHED_NO_REPLY;
	}
	if (call->last != '\n')
		return parser__take_until(call, MEMCACHED_WORD, ' ');
	if (!(own->flags & MEMCACHED_NO_REPLY))
		parser__begin(call, own->code);
	return parser__skip(call, MEMCACHED_END, own->count);
}

PARSER_INLINE bool memcached__request(struct protocol_call *call)
{
	switch (call->own.state) {
	case MEMCACHED_NEW:
	case MEMCACHED_MAGIC:
		return memcached__choose_form(call);
	case MEMCACHED_HEADER:
		parser__begin(call, memcached__binary_verb(call->token[1]));
		return call->verb && memcached__skip_body(call, MEMCACHED_REQUEST_MAGIC);
	case MEMCACHED_END:
		if (!(call->own.flags & MEMCACHED_NO_REPLY))
			parser__sent(call);
		parser__rest(call);
		return memcached__await(call);
	default:
		return memcached__request_word(call);
	}
}

PARSER_INLINE bool memcached__last_line(struct protocol_call *call, __u16 status, bool is_error)
{
	parser__tell_status(call, status, is_error);
	call->own.flags |= MEMCACHED_IS_LAST;
	return true;
}

PARSER_INLINE bool memcached__is_result(const struct protocol_call *call)
{
	if (token__text_length(call) == 2 && !parser__is_digit(call->token[0]))
		return TOKEN_HAS(call, 0, "OK") || TOKEN_HAS(call, 0, "HD") ||
		       TOKEN_HAS(call, 0, "EN") || TOKEN_HAS(call, 0, "NS") ||
		       TOKEN_HAS(call, 0, "EX") || TOKEN_HAS(call, 0, "NF") ||
		       TOKEN_HAS(call, 0, "MN") || TOKEN_HAS(call, 0, "ME");
	return TOKEN_HAS(call, 0, "END\r") || TOKEN_HAS(call, 0, "STORED\r") ||
	       TOKEN_HAS(call, 0, "NOT_") || TOKEN_HAS(call, 0, "EXISTS\r") ||
	       TOKEN_HAS(call, 0, "DELETED\r") || TOKEN_HAS(call, 0, "TOUCHED\r") ||
	       TOKEN_HAS(call, 0, "VERSION ") || TOKEN_HAS(call, 0, "RESET\r") ||
	       (parser__is_digit(call->token[0]) && call->length <= 22 &&
		(call->length > 16 || token__number(0, 10) >= 0));
}

PARSER_INLINE bool memcached__first_reply_word(struct protocol_call *call)
{
	if (TOKEN_HAS(call, 0, "VALUE ")) {
		call->own.length = 3;
		return true;
	}
	if (TOKEN_HAS(call, 0, "VA ")) {
		call->own.length = 1;
		return memcached__last_line(call, 0, false);
	}
	if (memcached__is_result(call))
		return memcached__last_line(call, 0, false);
	if (TOKEN_HAS(call, 0, "ERROR") || TOKEN_HAS(call, 0, "CLIENT_ERROR ") ||
	    TOKEN_HAS(call, 0, "SERVER_ERROR "))
		return memcached__last_line(call, 0, true);
	return TOKEN_HAS(call, 0, "STAT ") || TOKEN_HAS(call, 0, "ITEM ");
}

PARSER_INLINE bool memcached__reply_header(struct protocol_call *call)
{
	__u16 status = token__be16(call, 6);
	/* Not found, exists, not stored, and authentication goes on. */
	bool is_error = status > 2 && status != 5 && status != 0x21;

	if (call->token[1] != MEMCACHED_STAT || !call->token[3])
		memcached__last_line(call, status, is_error);
	return parser__awaited(call) > 0 && memcached__skip_body(call, MEMCACHED_REPLY_MAGIC);
}

PARSER_INLINE bool memcached__reply(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;

	switch (own->state) {
	case MEMCACHED_NEW:
	case MEMCACHED_MAGIC:
		return memcached__choose_form(call);
	case MEMCACHED_HEADER:
		return memcached__reply_header(call);
	case MEMCACHED_END:
		if (own->flags & MEMCACHED_IS_LAST)
			parser__answer(call);
		return memcached__await(call);
	case MEMCACHED_FIRST_WORD:
		if (parser__awaited(call) <= 0 || !memcached__first_reply_word(call))
			return false;
		break;
	case MEMCACHED_WORD:
		if (!memcached__word(call))
			return false;
		break;
	}
	if (call->last == '\n')
		return parser__skip(call, MEMCACHED_END, own->count);
	if (own->sequence < own->length)
		return parser__take_until(call, MEMCACHED_WORD, ' ');
	return parser__take_until(call, MEMCACHED_REST_OF_LINE, '\n');
}

DEFINE_PARSER(memcached)
