/*
 * Finds requests and replies in the bytes of a connection, in BPF or in user space. First define
 *
 *	struct protocol_call *protocol_call(void);
 *
 * to give the work area, the same one throughout a call. Then, for each read or write, call
 * protocol__start(), protocol__next() until it is done, and protocol__finish(). The last two may
 * leave call->events.
 */
#pragma once

#include "bpf/abi/net/protocols/fastcgi.h"
#include "bpf/abi/net/protocols/http1.h"
#include "bpf/abi/net/protocols/http2.h"
#include "bpf/abi/net/protocols/memcached.h"
#include "bpf/abi/net/protocols/mysql.h"
#include "bpf/abi/net/protocols/postgres.h"
#include "bpf/abi/net/protocols/recognize.h"
#include "bpf/abi/net/protocols/redis.h"
#include "bpf/abi/net/protocols/tls.h"

#define PROTOCOL_STEPS 32 /* in one protocol__next() */

PARSER_INLINE void parser__load_side(struct protocol_side *to, const struct protocol_side *from,
				     __u8 generation)
{
	*to = *from;
	if (to->generation != generation)
		*to = (struct protocol_side){ .generation = generation };
}

/* `is_reply` is the direction from server to client. */
PARSER_INLINE void protocol__start(struct protocol_call *call, const struct protocol_state *state,
				   bool is_reply, __u32 size, struct protocol_stamp stamp)
{
	const struct protocol_side *requests = &state->sides[0], *replies = &state->sides[1];

	call->choice = state->choice;
	call->first_generation = call->choice.generation;
	parser__load_side(&call->own, is_reply ? replies : requests, call->first_generation);
	parser__load_side(&call->peer, is_reply ? requests : replies, call->first_generation);
	call->stamp = stamp;
	call->size = call->left = size;
	call->at = call->end = PROTOCOL_REPLAY;
	call->is_reply = is_reply;
	call->is_blind = call->is_done = call->has_data = false;
	call->events = 0;
}

/*
 * If so after protocol__finish(), the caller keeps PROTOCOL_TOKEN bytes of call->token. If so after
 * protocol__start(), it puts back those of that direction, or calls protocol__filled() with 0.
 */
PARSER_INLINE bool protocol__is_in_token(const struct protocol_call *call)
{
	return call->own.held;
}

/* On PROTOCOL_NEEDS_BYTES, copy up to PROTOCOL_WINDOW of the call's bytes from this offset... */
PARSER_INLINE __u32 protocol__offset(const struct protocol_call *call)
{
	return call->size - call->left;
}

/* ...to here... */
PARSER_INLINE void *protocol__window(struct protocol_call *call)
{
	return call->window + PROTOCOL_REPLAY;
}

/* ...and say how many: 0 if they cannot be seen. */
PARSER_INLINE void protocol__filled(struct protocol_call *call, __u32 count)
{
	count = count < call->left ? count : call->left;
	call->at = PROTOCOL_REPLAY;
	call->end = PROTOCOL_REPLAY + (count < PROTOCOL_WINDOW ? count : PROTOCOL_WINDOW);
	call->is_blind = !count;
}

PARSER_INLINE const __u8 *parser__window_at(const struct protocol_call *call, __u64 at)
{
	return call->window + parser__at_most(at, PROTOCOL_REPLAY + PROTOCOL_WINDOW);
}

/* The lowest bit that is set is the top bit of the first byte that equals `byte`. */
PARSER_INLINE __u64 parser__find_byte(__u64 word, __u8 byte)
{
	word ^= PARSER_EACH_BYTE * byte;
	return (word - PARSER_EACH_BYTE) & ~word & PARSER_EACH_BYTE << 7;
}

/* How many of the next `size` bytes, at most PROTOCOL_TOKEN, reach the first stop; or 0. */
PARSER_INLINE __u32 parser__find_stop(const __u8 *bytes, __u32 size, __u8 stop)
{
	__u64 found = 0, at;

	PARSER_LOOP
	for (at = 0; !found && at < PROTOCOL_TOKEN && at < size; at += 8) {
		__u64 word = parser__load(bytes + at);

		found = parser__find_byte(word, '\n') | parser__find_byte(word, stop);
	}
	/* The product's top byte is the place of the lowest bit's byte, from 1. */
	at += (((found & -found) >> 7) * 0x0102030405060708ULL >> 56) - 8;
	return found && at <= size ? at : 0;
}

/* Adds to the token from the window. True if that completes it. */
PARSER_INLINE bool parser__gather(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	const __u8 *bytes = parser__window_at(call, call->at);
	__u32 size = call->end - call->at;
	__u32 found = 0;

	size = parser__at_most(size < own->want ? size : own->want, PROTOCOL_TOKEN);
	if (own->stop)
		found = parser__find_stop(bytes, size, own->stop);
	size = found ?: size;
	if (!own->is_stamped) {
		own->began = call->stamp;
		own->is_stamped = true;
	}

	__u8 *to = (__u8 *)token__from(call, own->held);

	parser__copy(to, bytes, 8);
	if (size > 8)
		parser__copy(to + 8, bytes + 8, PROTOCOL_TOKEN - 8);
	own->held += size;
	own->want = found ? 0 : own->want - size;
	call->at += size;
	call->left -= size;
	call->last = *parser__window_at(call, call->at - 1);
	return !own->want;
}

PARSER_INLINE void parser__pass(struct protocol_call *call)
{
	__u32 size = call->own.skip < call->left ? call->own.skip : call->left;

	call->own.skip -= size;
	call->left -= size;
	call->at = size < call->end - call->at ? call->at + size : call->end;
	call->has_data |= size && tls__is_in_data(call);
}

PARSER_INLINE void parser__dispatch(struct protocol_call *call)
{
	call->protocol = call->choice.protocol;
	call->length = call->own.held;
	call->own.held = call->own.stop = 0;
	switch (call->protocol) {
	case PROTOCOL_HTTP1:
		http1__parse();
		break;
	case PROTOCOL_HTTP2:
		http2__parse();
		break;
	case PROTOCOL_REDIS:
		redis__parse();
		break;
	case PROTOCOL_POSTGRES:
		postgres__parse();
		break;
	case PROTOCOL_MYSQL:
		mysql__parse();
		break;
	case PROTOCOL_MEMCACHED:
		memcached__parse();
		break;
	case PROTOCOL_FASTCGI:
		fastcgi__parse();
		break;
	case PROTOCOL_TLS:
		tls__parse();
		break;
	default:
		unknown__parse();
	}
}

/* Reads at most one token. */
PARSER_FUNCTION int parser__step(void)
{
	struct protocol_call *call = protocol_call();

	if (!call || call->choice.phase == PHASE_STREAM)
		return PROTOCOL_DONE;
	if (call->own.skip)
		parser__pass(call);
	if (!call->left && (call->own.skip || call->own.want || !call->own.state))
		return PROTOCOL_DONE;
	if (call->own.want) {
		if (call->is_blind) {
			parser__lose(call);
			return PROTOCOL_GOES_ON;
		}
		if (call->at >= call->end)
			return PROTOCOL_NEEDS_BYTES;
		if (!parser__gather(call))
			return PROTOCOL_GOES_ON;
	}
	parser__dispatch(call);
	return PROTOCOL_GOES_ON;
}

/* Returns an enum protocol_next. Only PROTOCOL_GOES_ON comes with events. */
PARSER_FUNCTION int protocol__next(void)
{
	struct protocol_call *call = protocol_call();
	int next = PROTOCOL_GOES_ON;

	if (!call)
		return PROTOCOL_DONE;
	call->events = 0;
	PARSER_LOOP
	for (int i = 0; i < PROTOCOL_STEPS && next == PROTOCOL_GOES_ON && !call->events; i++)
		next = parser__step();
	call->is_done = next == PROTOCOL_DONE;
	return next;
}

PARSER_INLINE enum protocol_timing parser__timing(const struct protocol_call *call)
{
	if (call->choice.phase == PHASE_STREAM)
		return TIMING_STREAM;
	if (call->choice.protocol == PROTOCOL_TLS)
		return call->has_data ? TIMING_TURNS : TIMING_NONE;
	return call->choice.protocol == PROTOCOL_UNKNOWN ? TIMING_TURNS : TIMING_PARSED;
}

/* If the caller stopped before PROTOCOL_DONE, the event is PROTOCOL_LOST. */
PARSER_INLINE enum protocol_timing protocol__finish(struct protocol_call *call,
						    struct protocol_state *state)
{
	call->events = 0;
	if (!call->is_done && call->choice.phase != PHASE_STREAM)
		parser__lose(call);
	call->protocol = call->choice.protocol;
	*(call->is_reply ? &state->sides[1] : &state->sides[0]) = call->own;
	if (call->choice.generation != call->first_generation) {
		/* Generations wrap, so a side that stays silent must not keep an old one. */
		(call->is_reply ? &state->sides[0] : &state->sides[1])->generation =
			call->choice.generation - 1;
		state->choice = call->choice;
	}
	return parser__timing(call);
}

/* Whether a parser that has no request open has also read no part of the next. */
PARSER_INLINE bool protocol__is_at_rest(const struct protocol_state *state)
{
	return !state->sides[0].is_stamped;
}

/* Whether what the client said last in a turn may be a notice, which is never answered. */
PARSER_INLINE bool protocol__may_be_notice(const struct protocol_state *state)
{
	return state->choice.protocol == PROTOCOL_TLS &&
	       state->sides[0].generation == state->choice.generation && state->sides[0].marks;
}

/* Whether closing the connection ends the reply to a request, and to which. */
PARSER_INLINE bool protocol__ends_at_close(const struct protocol_state *state, __u32 *ret_id)
{
	const struct protocol_side *replies = &state->sides[1];

	*ret_id = replies->id + 1;
	return state->choice.protocol == PROTOCOL_HTTP1 &&
	       replies->generation == state->choice.generation &&
	       replies->state == HTTP1_UNTIL_CLOSE;
}

/* Whether the first request is a log-in that was asked for a password, where health checks stop. */
PARSER_INLINE bool protocol__awaits_password(const struct protocol_state *state)
{
	const struct protocol_side *requests = &state->sides[0], *replies = &state->sides[1];

	return state->choice.protocol == PROTOCOL_POSTGRES &&
	       replies->generation == state->choice.generation && replies->sequence == 'R' &&
	       !requests->sequence;
}
