/* Redis: RESP2, RESP3 and inline commands. `count` is how many values the message still has. */
#pragma once

#include "bpf/abi/net/protocols/token.h"

enum redis_state {
	REDIS_NEW,
	REDIS_FIRST, /* a message's first line */
	REDIS_VERB_SIZE,
	REDIS_VERB,
	REDIS_SUBCOMMAND,
	REDIS_VALUE,
	REDIS_END,
};

enum redis_flag {
	REDIS_IS_CLIENT = 1, /* the next argument is CLIENT's subcommand */
	REDIS_IS_ERROR = 2,
	REDIS_IS_PUSH = 4,
};

/* If this request succeeds, the server sends messages unasked from then on. */
#define REDIS_MARK_SUBSCRIBES 1

PARSER_INLINE bool redis__line(struct protocol_call *call, __u8 state)
{
	return parser__take_until(call, state, '\n');
}

/* Most have one digit. */
PARSER_INLINE __s64 redis__size(const struct protocol_call *call)
{
	if (call->length == 4 && parser__is_digit(call->token[1]) && call->token[2] == '\r')
		return call->token[1] - '0';
	return token__number(1, 10);
}

/* Moves on, over a string of `size` bytes with its line end. */
PARSER_INLINE bool redis__next_value(struct protocol_call *call, __u64 size)
{
	if (!--call->own.count)
		return parser__skip(call, REDIS_END, size);
	call->own.skip = size;
	return redis__line(call, REDIS_VALUE);
}

PARSER_INLINE bool redis__begin(struct protocol_call *call, __u16 verb)
{
	if (verb == VERB_REPLCONF || verb == VERB_PSYNC || verb == VERB_SYNC)
		return parser__become_stream(call);
	parser__begin(call, verb);
	call->own.flags = verb == VERB_CLIENT ? REDIS_IS_CLIENT : 0;
	return parser__mark(call, verb == VERB_SUBSCRIBE || verb == VERB_PSUBSCRIBE ||
					  verb == VERB_SSUBSCRIBE || verb == VERB_MONITOR);
}

PARSER_INLINE bool redis__inline(struct protocol_call *call)
{
	if (token__is_empty_line(call)) {
		parser__rest(call);
		return redis__line(call, REDIS_FIRST);
	}
	if (TOKEN_HAS_FOLDED(call, 0, "client reply"))
		return parser__become_stream(call);

	__u32 length = token__letters(0);

	return length && parser__skip(call, REDIS_END, 0) &&
	       redis__begin(call, token__verb(0, length));
}

PARSER_INLINE bool redis__request(struct protocol_call *call)
{
	__u8 state = call->own.state;
	__s64 size;

	switch (state) {
	case REDIS_END:
		parser__sent(call);
		return redis__line(call, REDIS_FIRST);
	case REDIS_NEW:
		return redis__line(call, REDIS_FIRST);
	case REDIS_FIRST:
		if (call->token[0] != '*')
			return redis__inline(call);
		size = redis__size(call);
		call->own.count = size;
		return size > 0 && redis__line(call, REDIS_VERB_SIZE);
	case REDIS_VERB:
		return call->last == '\n' && redis__next_value(call, 0) &&
		       redis__begin(call, token__verb(0, call->length - 2));
	case REDIS_SUBCOMMAND:
		/* CLIENT REPLY turns replies off. */
		return TOKEN_HAS_FOLDED(call, 0, "reply") ? parser__become_stream(call)
							  : redis__next_value(call, 0);
	}
	size = redis__size(call);
	if (call->token[0] != '$' || size < 0)
		return false;
	if (state == REDIS_VERB_SIZE)
		return size < 256 && parser__take(call, REDIS_VERB, size + 2);

	bool may_be_reply = (call->own.flags & REDIS_IS_CLIENT) && size == 5;

	call->own.flags = 0;
	return may_be_reply ? parser__take(call, REDIS_SUBCOMMAND, size + 2)
			    : redis__next_value(call, size + 2);
}

PARSER_INLINE bool redis__value(struct protocol_call *call)
{
	__u8 type = call->token[0];
	__s64 size;

	switch (type) {
	case ':':
		return (parser__is_digit(call->token[1]) || call->token[1] == '-') &&
		       redis__next_value(call, 0);
	case '+':
	case '-':
	case '_':
	case ',':
	case '#':
	case '(':
		return redis__next_value(call, 0);
	}
	if (TOKEN_HAS(call, 1, "-1\r"))
		return (type == '$' || type == '*') && redis__next_value(call, 0);
	size = redis__size(call);
	if (size < 0)
		return false;
	if (type == '$' || type == '=' || type == '!')
		return redis__next_value(call, size + 2);
	if (type == '*' || type == '~' || type == '>')
		call->own.count += size;
	else if (type == '%' || type == '|') /* attributes stand before the value itself */
		call->own.count += 2 * size + (type == '|');
	else
		return false;
	return redis__next_value(call, 0);
}

PARSER_INLINE bool redis__end_reply(struct protocol_call *call)
{
	bool subscribes =
		parser__awaited(call) > 0 && parser__oldest_mark(call) == REDIS_MARK_SUBSCRIBES;
	bool is_error = call->own.flags & REDIS_IS_ERROR;

	if (subscribes || !(call->own.flags & REDIS_IS_PUSH)) {
		parser__tell_status(call, 0, is_error);
		parser__answer(call);
	}
	return subscribes && !is_error ? parser__become_stream(call)
				       : redis__line(call, REDIS_FIRST);
}

PARSER_INLINE bool redis__reply(struct protocol_call *call)
{
	__u8 type = call->token[0];

	if (call->own.state == REDIS_NEW)
		return redis__line(call, REDIS_FIRST);
	if (call->own.state == REDIS_END)
		return redis__end_reply(call);
	if (call->own.state == REDIS_FIRST) {
		if (type != '>' && parser__awaited(call) <= 0)
			return false;
		call->own.count = 1;
		call->own.flags = type == '-' || type == '!' ? REDIS_IS_ERROR
				  : type == '>'		     ? REDIS_IS_PUSH
							     : 0;
	}
	/* Every line ends in CR LF. */
	return call->length >= 3 &&
	       (call->length > PROTOCOL_TOKEN || token__text_length(call) == call->length - 2) &&
	       redis__value(call);
}

DEFINE_PARSER(redis)
