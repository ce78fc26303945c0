/*
 * MySQL and MariaDB, uncompressed. What the two ends agreed on at log-in is not needed: the
 * packets' sizes show it. Logging in counts only if it fails. `length` is the packet's size.
 */
#pragma once

#include "bpf/abi/net/protocols/token.h"

#define MYSQL_HEADER_SIZE 4
#define MYSQL_FULL_PACKET 0xffffff /* the next packet continues it */
#define MYSQL_EOF_SIZE 5	   /* an OK packet in its place is longer */
#define MYSQL_SSL_REQUEST_SIZE 32
#define MYSQL_PROGRESS 0xffff /* MariaDB's reports look like errors */
#define MYSQL_MORE_RESULTS 0x08
#define MYSQL_CURSOR_EXISTS 0x40

enum mysql_command {
	MYSQL_QUIT = 0x01,
	MYSQL_INIT_DB = 0x02,
	MYSQL_QUERY = 0x03,
	MYSQL_FIELD_LIST = 0x04,
	MYSQL_STATISTICS = 0x09,
	MYSQL_PING = 0x0e,
	MYSQL_CHANGE_USER = 0x11,
	MYSQL_BINLOG_DUMP = 0x12,
	MYSQL_PREPARE = 0x16,
	MYSQL_EXECUTE = 0x17,
	MYSQL_LONG_DATA = 0x18,
	MYSQL_CLOSE = 0x19,
	MYSQL_FETCH = 0x1c,
	MYSQL_BINLOG_DUMP_GTID = 0x1e,
	MYSQL_RESET = 0x1f,
	MYSQL_BULK_EXECUTE = 0xfa,
};

enum mysql_reply_type {
	MYSQL_OK = 0x00,
	MYSQL_SEND_FILE = 0xfb,
	MYSQL_EOF = 0xfe,
	MYSQL_ERROR = 0xff,
};

enum mysql_state {
	MYSQL_NEW,
	MYSQL_HEADER,
	MYSQL_BODY,
	MYSQL_END,
};

enum mysql_flag {
	MYSQL_CONTINUES = 1,
	MYSQL_ENDS = 2, /* the request or reply, with this packet */
	MYSQL_GREETED = 4,
	MYSQL_LOGGED_IN = 8,
	MYSQL_IN_FILE = 16, /* LOAD DATA LOCAL; the request side's `count` is the last such id */
};

/* What comes next in a reply, in `code`. The first few are also the requests' marks. */
enum mysql_part {
	MYSQL_BETWEEN,
	MYSQL_RESULT,
	MYSQL_ROWS,
	MYSQL_PREPARED,
	MYSQL_ONE_PACKET,
	MYSQL_LOG_IN,
	MYSQL_COLUMNS,	   /* and rows, unless an EOF parts them */
	MYSQL_DEFINITIONS, /* `count` of them */
};

PARSER_INLINE bool mysql__is_greeting(const struct protocol_call *call)
{
	return call->token[0] >= 40 && !call->token[1] && !call->token[2] && !call->token[3] &&
	       call->token[4] == 10;
}

/* By a header and one byte. */
PARSER_INLINE bool mysql__may_start(const struct protocol_call *call)
{
	__u32 size = token__le24(call, 0);
	__u8 command = call->token[4];

	if (call->token[2] || call->token[3])
		return false;
	return ((command == MYSQL_QUERY || command == MYSQL_PREPARE) && size > 2) ||
	       (command == MYSQL_EXECUTE && size >= 10) || (command == MYSQL_CLOSE && size == 5) ||
	       ((command == MYSQL_PING || command == MYSQL_QUIT) && size == 1);
}

PARSER_INLINE bool mysql__await(struct protocol_call *call)
{
	return parser__take(call, MYSQL_HEADER, MYSQL_HEADER_SIZE);
}

/* Reads the start of a packet, unless it only continues another. */
PARSER_INLINE bool mysql__header(struct protocol_call *call)
{
	bool continues = call->own.flags & MYSQL_CONTINUES;
	__u32 size = call->own.length = token__le24(call, 0);

	call->own.sequence = call->token[3];
	call->own.flags &= ~MYSQL_CONTINUES;
	if (size == MYSQL_FULL_PACKET)
		call->own.flags |= MYSQL_CONTINUES;
	if (continues)
		return parser__skip(call, MYSQL_END, size);
	return parser__take(call, MYSQL_BODY, parser__at_most(size, PROTOCOL_TOKEN));
}

PARSER_INLINE bool mysql__skip_rest(struct protocol_call *call)
{
	if (call->own.flags & MYSQL_ENDS)
		return parser__skip(call, MYSQL_END, call->own.length - call->length);
	call->own.skip = call->own.length - call->length;
	return mysql__await(call);
}

PARSER_INLINE bool mysql__begin(struct protocol_call *call, __u16 verb, __u8 part)
{
	parser__begin(call, verb);
	call->own.flags |= MYSQL_ENDS;
	return parser__mark(call, part) && mysql__skip_rest(call);
}

PARSER_INLINE bool mysql__command(struct protocol_call *call)
{
	__u8 command = call->token[0];

	switch (command) {
	case MYSQL_QUERY: /* MySQL 8 starts it with an empty list of attributes */
		return mysql__begin(call, token__sql_verb(TOKEN_HAS(call, 1, "\0\1") ? 3 : 1),
				    MYSQL_RESULT);
	case MYSQL_EXECUTE:
	case MYSQL_BULK_EXECUTE:
		return mysql__begin(call, VERB_EXECUTE, MYSQL_RESULT);
	case MYSQL_PREPARE:
		return mysql__begin(call, VERB_PREPARE, MYSQL_PREPARED);
	case MYSQL_FETCH:
		return mysql__begin(call, VERB_FETCH, MYSQL_ROWS);
	case MYSQL_FIELD_LIST:
		return mysql__begin(call, VERB_SHOW, MYSQL_ROWS);
	case MYSQL_STATISTICS:
		return mysql__begin(call, VERB_STATS, MYSQL_ONE_PACKET);
	case MYSQL_CHANGE_USER:
		return mysql__begin(call, VERB_CONNECT, MYSQL_LOG_IN);
	case MYSQL_BINLOG_DUMP:
	case MYSQL_BINLOG_DUMP_GTID:
		return parser__become_stream(call);
	case MYSQL_QUIT:
	case MYSQL_LONG_DATA:
	case MYSQL_CLOSE:
		parser__rest(call);
		return mysql__skip_rest(call);
	}
	return command && command <= MYSQL_RESET &&
	       mysql__begin(call,
			    command == MYSQL_PING      ? VERB_PING
			    : command == MYSQL_INIT_DB ? VERB_USE
			    : command == MYSQL_RESET   ? VERB_RESET
						       : VERB_OTHER,
			    MYSQL_RESULT);
}

PARSER_INLINE bool mysql__request_body(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;

	/* A file's packets are numbered on through 0. An empty one ends it. */
	if ((call->peer.flags & MYSQL_IN_FILE) && own->count != own->id) {
		own->count = own->length ? own->count : own->id;
	} else if (!own->sequence) {
		return own->length && mysql__command(call);
	} else if (!own->id) {
		if (!(call->peer.flags & MYSQL_GREETED) || own->length < MYSQL_SSL_REQUEST_SIZE)
			return false;
		if (own->length == MYSQL_SSL_REQUEST_SIZE)
			return parser__become(call, PROTOCOL_TLS, PHASE_READY);
		return mysql__begin(call, VERB_CONNECT, MYSQL_LOG_IN);
	} else if (call->peer.code != MYSQL_LOG_IN) {
		return false;
	}
	parser__rest(call);
	return mysql__skip_rest(call);
}

PARSER_INLINE bool mysql__request(struct protocol_call *call)
{
	if (call->own.state == MYSQL_HEADER)
		return mysql__header(call);
	if (call->own.state == MYSQL_BODY)
		return mysql__request_body(call);
	if ((call->own.flags & (MYSQL_ENDS | MYSQL_CONTINUES)) == MYSQL_ENDS) {
		call->own.flags = 0;
		parser__sent(call);
	}
	return mysql__await(call);
}

PARSER_INLINE __u32 mysql__number_size(__u8 first)
{
	return first < 0xfc ? 1 : first == 0xfc ? 3 : first == 0xfd ? 4 : 9;
}

/* The low byte of the status in an OK or EOF packet, or -1. */
PARSER_INLINE int mysql__status(const struct protocol_call *call)
{
	__u32 offset = 3;

	if (call->token[0] != MYSQL_EOF || call->length != MYSQL_EOF_SIZE) {
		offset = 1 + mysql__number_size(call->token[1]);
		offset += mysql__number_size(*token__from(call, offset));
	}
	return offset + 2 <= call->length ? *token__from(call, offset) : -1;
}

PARSER_INLINE bool mysql__end_reply(struct protocol_call *call, __u16 error)
{
	parser__tell_status(call, error, error);
	call->own.flags |= MYSQL_ENDS;
	return true;
}

PARSER_INLINE bool mysql__end_result(struct protocol_call *call)
{
	int status = mysql__status(call);

	call->own.code = MYSQL_RESULT;
	return status >= 0 && ((status & MYSQL_MORE_RESULTS) || mysql__end_reply(call, 0));
}

PARSER_INLINE bool mysql__reply_part(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u8 type = call->token[0];
	bool is_eof = type == MYSQL_EOF && own->length != MYSQL_FULL_PACKET;

	switch (own->code) {
	case MYSQL_RESULT:
		if (type == MYSQL_OK || is_eof)
			return mysql__end_result(call);
		if (type == MYSQL_SEND_FILE) {
			own->flags |= MYSQL_IN_FILE;
			return true;
		}
		own->code = MYSQL_COLUMNS;
		return own->length <= 4; /* their number, and whether they are described */
	case MYSQL_COLUMNS:
		if (is_eof && own->length == MYSQL_EOF_SIZE &&
		    !(call->token[3] & MYSQL_CURSOR_EXISTS)) {
			own->code = MYSQL_ROWS;
			return true;
		}
		return !is_eof || mysql__end_result(call);
	case MYSQL_ROWS:
		return !is_eof || mysql__end_result(call);
	case MYSQL_PREPARED:
		own->code = MYSQL_DEFINITIONS;
		own->count = token__le16(call, 5) + token__le16(call, 7);
		return type == MYSQL_OK && own->length >= 9 &&
		       (own->count || mysql__end_reply(call, 0));
	case MYSQL_DEFINITIONS:
		return is_eof || --own->count || mysql__end_reply(call, 0);
	case MYSQL_LOG_IN:
		if (type == MYSQL_OK)
			own->flags |= MYSQL_LOGGED_IN | MYSQL_ENDS;
		return true;
	default:
		return mysql__end_reply(call, 0);
	}
}

PARSER_INLINE bool mysql__reply_body(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;
	__u8 type = call->token[0];

	if (!own->length)
		return false;
	if (own->code == MYSQL_BETWEEN) {
		if (!call->peer.id && !own->sequence) {
			own->flags |= MYSQL_GREETED;
			return type == 10;
		}
		/* An EOF may follow a prepared statement's last definition. */
		if (type == MYSQL_EOF && own->length == MYSQL_EOF_SIZE && own->sequence != 1)
			return own->id;
		if (parser__awaited(call) <= 0 || (!own->id && own->sequence - 1U > 1))
			return false;
		own->code = parser__oldest_mark(call);
	}
	if (type != MYSQL_ERROR)
		return mysql__reply_part(call);
	if (own->length < 3)
		return false;

	__u16 error = token__le16(call, 1);

	return error == MYSQL_PROGRESS || (error && mysql__end_reply(call, error));
}

PARSER_INLINE bool mysql__reply(struct protocol_call *call)
{
	struct protocol_side *own = &call->own;

	if (own->state == MYSQL_HEADER)
		return mysql__header(call);
	if (own->state == MYSQL_BODY)
		return mysql__reply_body(call) && mysql__skip_rest(call);
	if ((own->flags & (MYSQL_ENDS | MYSQL_CONTINUES)) == MYSQL_ENDS) {
		parser__tell(call,
			     own->flags & MYSQL_LOGGED_IN ? PROTOCOL_DROPPED : PROTOCOL_ANSWERED,
			     ++own->id);
		own->flags = 0;
		own->code = MYSQL_BETWEEN;
	}
	return mysql__await(call);
}

DEFINE_PARSER(mysql)
