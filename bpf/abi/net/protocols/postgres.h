/*
 * PostgreSQL's protocol 3. A request is a Query, or the messages up to an Execute or a Sync. It
 * is answered at ReadyForQuery, or, in a pipeline, where the next one's replies start. Logging in
 * counts only if it fails.
 *
 * On the request side `count` is how many Syncs and Queries were sent, and `length` is the id at
 * the last of them; `marks` is the unread part of a Query. On the reply side `count` is how many
 * ReadyForQuery messages came.
 */
#pragma once

#include "bpf/abi/net/protocols/token.h"

#define POSTGRES_HEADER_SIZE 5
#define POSTGRES_MAX_SIZE (1U << 30)
#define POSTGRES_SSL_REQUEST 80877103
#define POSTGRES_GSS_REQUEST 80877104

enum postgres_state {
	POSTGRES_NEW,
	POSTGRES_HEADER,
	POSTGRES_VERSION,
	POSTGRES_SQL,
	POSTGRES_END,  /* of a message, whose type is in `sequence` */
	POSTGRES_DROP, /* of the statements that an error made the server skip */
	POSTGRES_FIRST_BYTE,
};

enum postgres_request_flag {
	POSTGRES_IS_OPEN = 1, /* the latest request may get more messages */
	POSTGRES_EXECUTES = 2,
	POSTGRES_FLUSHES = 4,
	POSTGRES_WAS_SYNC = 8, /* the last Sync or Query */
	POSTGRES_NEGOTIATES = 16,
	POSTGRES_LOGS_IN = 32,
};

enum postgres_reply_flag {
	POSTGRES_IS_ACTIVE = 1, /* part of the oldest request's reply has come */
	POSTGRES_IS_COMPLETE = 2,
	POSTGRES_HAS_FAILED = 4,
};

PARSER_INLINE bool postgres__await(struct protocol_call *call)
{
	return parser__take(call, POSTGRES_HEADER, POSTGRES_HEADER_SIZE);
}

/* A request takes its id with its first message, but begins only once its verb is known. */
PARSER_INLINE void postgres__begin(struct protocol_call *call, __u16 verb)
{
	call->own.id -= call->own.flags & POSTGRES_IS_OPEN;
	parser__begin(call, verb);
}

PARSER_INLINE void postgres__sync(struct protocol_call *call, __u8 flags)
{
	if (call->own.flags & POSTGRES_IS_OPEN)
		parser__sent(call);
	parser__rest(call);
	call->own.count++;
	call->own.length = call->own.id;
	call->own.flags = flags;
}

/* Parse, Bind, Describe, Close and Execute. */
PARSER_INLINE void postgres__extended(struct protocol_call *call, __u8 type)
{
	struct protocol_side *own = &call->own;
	bool follows = (own->flags & POSTGRES_EXECUTES) &&
		       (type == 'P' || type == 'B' || own->id == call->peer.id);

	if (follows || !(own->flags & POSTGRES_IS_OPEN)) {
		own->id++;
		own->flags = POSTGRES_IS_OPEN;
	}
	own->flags &= ~POSTGRES_FLUSHES;
	if (type == 'E' && !(own->flags & POSTGRES_EXECUTES)) {
		postgres__begin(call, VERB_EXECUTE);
		own->flags |= POSTGRES_EXECUTES;
	}
}

PARSER_INLINE bool postgres__end_request_message(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	bool only_prepares =
		(own->flags & (POSTGRES_IS_OPEN | POSTGRES_EXECUTES)) == POSTGRES_IS_OPEN;

	switch (own->sequence) {
	case 'S':
		if (only_prepares)
			postgres__begin(call, VERB_PREPARE);
		postgres__sync(call, POSTGRES_WAS_SYNC);
		break;
	case 'Q':
	case 'F':
		postgres__sync(call, 0);
		break;
	case 'H':
		own->flags |= POSTGRES_FLUSHES;
		if (only_prepares) { /* no message marks the end of this reply */
			own->id--;
			own->flags = 0;
		}
		break;
	case 'c':
	case 'f':
		/* The server ignored the Sync that followed COPY's Execute, and awaits another. */
		if (own->flags & POSTGRES_WAS_SYNC) {
			own->count--;
			own->flags = POSTGRES_IS_OPEN | POSTGRES_EXECUTES;
		}
		break;
	}
	if ((own->flags & (POSTGRES_IS_OPEN | POSTGRES_EXECUTES)) != POSTGRES_IS_OPEN)
		parser__rest(call);
	return postgres__await(call);
}

PARSER_INLINE bool postgres__request_header(struct protocol_call *call)
{
	__u32 size = token__be32(call, 1) - 4;
	__u8 type = call->own.sequence = call->token[0];

	if (!type && !call->own.id) {
		call->own.length = token__be32(call, 0) - 8;
		call->own.code = call->token[4];
		return call->own.length < 10000 && parser__take(call, POSTGRES_VERSION, 3);
	}
	if (size > POSTGRES_MAX_SIZE)
		return false;
	switch (type) {
	case 'Q':
	case 'F':
		call->own.marks = size - parser__at_most(size, PROTOCOL_TOKEN);
		return size && parser__take(call, POSTGRES_SQL, size - call->own.marks);
	case 'P':
	case 'B':
	case 'D':
	case 'C':
	case 'E':
		postgres__extended(call, type);
		return size >= 2 && parser__skip(call, POSTGRES_END, size);
	case 'S':
	case 'H':
	case 'X':
	case 'c':
		return !size && parser__skip(call, POSTGRES_END, 0);
	default:
		return (type == 'd' || type == 'f' || type == 'p') &&
		       parser__skip(call, POSTGRES_END, size);
	}
}

PARSER_INLINE bool postgres__start_up(struct protocol_call *call)
{
	__u32 version = (__u32)call->own.code << 24 | token__be16(call, 0) << 8 | call->token[2];

	if (version == POSTGRES_SSL_REQUEST || version == POSTGRES_GSS_REQUEST) {
		call->own.flags = POSTGRES_NEGOTIATES;
	} else if (version >> 8 == 0x300) {
		parser__begin(call, VERB_CONNECT);
		call->own.flags = POSTGRES_LOGS_IN;
		call->own.count = 1;
	} else if (version != POSTGRES_SSL_REQUEST - 1) { /* a cancellation, which has no reply */
		return false;
	}
	parser__skip(call, POSTGRES_END, call->own.length);
	call->own.length = call->own.id;
	return true;
}

PARSER_INLINE bool postgres__request(struct protocol_call *call)
{
	switch (call->own.state) {
	case POSTGRES_NEW:
		return postgres__await(call);
	case POSTGRES_HEADER:
		return postgres__request_header(call);
	case POSTGRES_VERSION:
		return postgres__start_up(call);
	case POSTGRES_SQL:
		/* Without a Sync between them, the replies of the two cannot be told apart. */
		if ((call->own.flags & POSTGRES_EXECUTES) && call->own.id != call->peer.id)
			return false;
		if (call->own.flags & POSTGRES_EXECUTES)
			call->own.flags = 0;
		postgres__begin(call, call->own.sequence == 'Q' ? token__sql_verb(0) : VERB_CALL);
		call->own.flags = POSTGRES_IS_OPEN;
		return parser__skip(call, POSTGRES_END, call->own.marks);
	default:
		return postgres__end_request_message(call);
	}
}

PARSER_INLINE void postgres__answer(struct protocol_call *call)
{
	parser__tell_status(call, 0, call->own.flags & POSTGRES_HAS_FAILED);
	parser__answer(call);
	call->own.flags = 0;
}

/* Requests that are left before this ReadyForQuery's Sync were skipped. */
PARSER_INLINE bool postgres__drop_skipped(struct protocol_call *call)
{
	__s32 left = call->peer.length - call->own.id;

	if (call->own.count != call->peer.count || left <= 0)
		return postgres__await(call);
	parser__tell(call, PROTOCOL_DROPPED, ++call->own.id);
	return parser__skip(call, POSTGRES_DROP, 0);
}

PARSER_INLINE bool postgres__ready(struct protocol_call *call)
{
	__s64 later_syncs = call->peer.count - ++call->own.count;
	__s32 left = call->peer.length - call->own.id;
	bool has_failed = call->own.flags & POSTGRES_HAS_FAILED;

	/* Only the last Sync's place is kept, so skipped statements before another are not known.
	 */
	if (later_syncs < 0 || (has_failed && later_syncs && left != later_syncs + 1))
		return false;
	if (!call->own.id && (call->peer.flags & POSTGRES_LOGS_IN))
		parser__tell(call, PROTOCOL_DROPPED, ++call->own.id);
	else if ((call->own.flags & POSTGRES_IS_ACTIVE) && left > 0)
		postgres__answer(call);
	call->own.flags = 0;
	return parser__skip(call, POSTGRES_DROP, 0);
}

PARSER_INLINE bool postgres__end_reply_message(struct protocol_call *call)
{
	__u8 type = call->own.sequence;
	bool is_only_flushed = (call->peer.flags & POSTGRES_FLUSHES) &&
			       call->peer.count == call->own.count && parser__awaited(call) == 1;
	bool logs_in = !call->own.id && (call->peer.flags & POSTGRES_LOGS_IN);

	if (type == 'Z')
		return postgres__ready(call);
	if (type == 'C' || type == 'I' || type == 's')
		call->own.flags |= POSTGRES_IS_COMPLETE;
	if (type == 'E')
		call->own.flags |= POSTGRES_HAS_FAILED;
	if ((is_only_flushed && (call->own.flags & (POSTGRES_IS_COMPLETE | POSTGRES_HAS_FAILED))) ||
	    (logs_in && type == 'E'))
		postgres__answer(call);
	return postgres__await(call);
}

PARSER_INLINE bool postgres__is_reply_type(__u8 type)
{
	switch (type) {
	case '1' ... '3':
	case 'A':
	case 'C' ... 'E':
	case 'G' ... 'I':
	case 'K':
	case 'N':
	case 'R' ... 'T':
	case 'V':
	case 'Z':
	case 'c' ... 'd':
	case 'n':
	case 's' ... 't':
	case 'v':
		return true;
	}
	return false;
}

PARSER_INLINE bool postgres__reply_header(struct protocol_call *call)
{
	__u32 size = token__be32(call, 1) - 4;
	__u8 type = call->own.sequence = call->token[0];
	__s64 syncs = call->peer.count - call->own.count;
	/* An error after a complete statement is the next one's, unless it is the commit's. */
	bool is_next = type == '1' || type == '2' ||
		       (type == 'E' && syncs <= 1 &&
			(__s32)((syncs ? call->peer.length : call->peer.id) - call->own.id) > 1);

	if (type == 'W' && size < 1024) /* replication */
		return parser__become_stream(call);
	if (!postgres__is_reply_type(type) || size > POSTGRES_MAX_SIZE ||
	    (type == 'Z' && size != 1))
		return false;
	if (is_next && (call->own.flags & POSTGRES_IS_COMPLETE))
		postgres__answer(call);
	if (type != 'Z' && type != 'N' && type != 'A' && type != 'S')
		call->own.flags |= POSTGRES_IS_ACTIVE;
	if (type != 'D' && type != 'd')
		return parser__skip(call, POSTGRES_END, size);
	call->own.skip = size; /* rows are most of the work, and need no second step */
	return postgres__await(call);
}

PARSER_INLINE bool postgres__reply(struct protocol_call *call)
{
	switch (call->own.state) {
	case POSTGRES_NEW:
		if (call->peer.flags & POSTGRES_NEGOTIATES)
			return parser__take(call, POSTGRES_FIRST_BYTE, 1);
		return postgres__await(call);
	case POSTGRES_FIRST_BYTE:
		if (call->token[0] == 'S')
			return parser__become(call, PROTOCOL_TLS, PHASE_READY);
		return call->token[0] == 'N' &&
		       parser__become(call, PROTOCOL_POSTGRES, PHASE_READY);
	case POSTGRES_HEADER:
		return postgres__reply_header(call);
	case POSTGRES_DROP:
		return postgres__drop_skipped(call);
	default:
		return postgres__end_reply_message(call);
	}
}

DEFINE_PARSER(postgres)
