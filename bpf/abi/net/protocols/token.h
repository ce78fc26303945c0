/*
 * What a parser is written with. It asks for the next token (so many bytes, a word or a line,
 * perhaps after a skip), and is called again when that is whole, however the bytes were split.
 * Bytes of call->token from call->length on are left over from other tokens.
 */
#pragma once

#include "bpf/abi/net/protocols/protocol.h"
#include "bpf/abi/net/protocols/verbs.h"

#define PARSER_INLINE static inline __attribute__((always_inline, unused))

/*
 * The verifier checks a global function once, however often it is called. Before Linux 5.12 one
 * takes no pointer, so each asks for protocol_call().
 */
#ifdef __bpf__
#define PARSER_FUNCTION __attribute__((noinline))
#define PARSER_UNROLL _Pragma("unroll")
#define PARSER_LOOP _Pragma("nounroll")
#else
#define PARSER_FUNCTION static __attribute__((unused))
#define PARSER_UNROLL
#define PARSER_LOOP
#endif

/* Defines NAME__parse(), which gives a token to NAME__request() or NAME__reply(). */
#define DEFINE_PARSER(name)                                                                        \
	PARSER_FUNCTION int name##__parse(void)                                                    \
	{                                                                                          \
		struct protocol_call *call = protocol_call();                                      \
                                                                                                   \
		if (call && !(call->is_reply ? name##__reply(call) : name##__request(call)))       \
			parser__lose(call);                                                        \
		return 0;                                                                          \
	}

#define PARSER_MARKS 16
#define PARSER_PADDING "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define PARSER_EACH_BYTE 0x0101010101010101ULL

/* min(), in a form that the verifier can follow. */
PARSER_INLINE __u64 parser__at_most(__u64 value, __u64 limit)
{
	asm volatile("" : "+r"(value));
	if (value > limit)
		value = limit;
	asm volatile("" : "+r"(value));
	return value;
}

/* A parser returns false for bytes that are not its protocol. These three return true. */
PARSER_INLINE bool parser__take(struct protocol_call *call, __u8 state, __u32 size)
{
	call->own.state = state;
	call->own.want = size;
	return true;
}

PARSER_INLINE bool parser__take_until(struct protocol_call *call, __u8 state, char stop)
{
	call->own.stop = stop;
	return parser__take(call, state, ~0U);
}

PARSER_INLINE bool parser__skip(struct protocol_call *call, __u8 state, __u64 size)
{
	call->own.skip = size;
	return parser__take(call, state, 0);
}

/* The next byte that is read starts a message. */
PARSER_INLINE void parser__rest(struct protocol_call *call)
{
	call->own.is_stamped = false;
}

PARSER_INLINE bool parser__become(struct protocol_call *call, __u8 protocol, __u8 phase)
{
	call->choice.protocol = protocol;
	call->choice.phase = phase;
	call->choice.generation++;
	call->own = call->peer = (struct protocol_side){ .generation = call->choice.generation };
	return true;
}

PARSER_INLINE void parser__lose(struct protocol_call *call)
{
	call->events = call->choice.protocol == PROTOCOL_UNKNOWN ? 0 : PROTOCOL_LOST;
	if (call->events)
		call->choice.failed = call->choice.protocol;
	parser__become(call, PROTOCOL_UNKNOWN, call->is_reply ? PHASE_READY : PHASE_MID_TURN);
	call->left = 0;
}

PARSER_INLINE bool parser__become_stream(struct protocol_call *call)
{
	call->events |= PROTOCOL_LOST;
	call->left = 0;
	return parser__become(call, call->choice.protocol, PHASE_STREAM);
}

PARSER_INLINE void parser__tell(struct protocol_call *call, __u8 events, __u32 id)
{
	call->events |= events;
	call->id = id;
}

/* Of the latest request. */
PARSER_INLINE void parser__tell_verb(struct protocol_call *call, __u16 verb)
{
	call->verb = verb;
	parser__tell(call, PROTOCOL_VERB, call->own.id);
}

PARSER_INLINE void parser__begin(struct protocol_call *call, __u16 verb)
{
	call->own.id++;
	call->began = call->own.began;
	call->events |= PROTOCOL_BEGINS;
	parser__tell_verb(call, verb);
}

PARSER_INLINE void parser__sent(struct protocol_call *call)
{
	parser__tell(call, PROTOCOL_SENT, call->own.id);
	parser__rest(call);
}

/* For the reply side: how many requests await their replies. */
PARSER_INLINE __s32 parser__awaited(const struct protocol_call *call)
{
	return call->peer.id - call->own.id;
}

/* Of the oldest request. */
PARSER_INLINE void parser__tell_status(struct protocol_call *call, __u16 status, bool is_error)
{
	call->status = status;
	call->outcome = is_error ? OUTCOME_ERROR : OUTCOME_OK;
	parser__tell(call, PROTOCOL_STATUS, call->own.id + 1);
}

PARSER_INLINE void parser__answer(struct protocol_call *call)
{
	parser__tell(call, PROTOCOL_ANSWERED, ++call->own.id);
}

/*
 * Leaves four bits on the latest request, for the reply side. Marks share a ring, so a deeper
 * pipeline must repeat itself: false if it does not.
 */
PARSER_INLINE bool parser__mark(struct protocol_call *call, __u64 mark)
{
	__u32 shift = call->own.id % PARSER_MARKS * 4;
	__u64 change = (call->own.marks >> shift & 15) ^ mark;

	call->own.marks ^= change << shift;
	return !change || call->own.id - call->peer.id <= PARSER_MARKS;
}

PARSER_INLINE __u8 parser__oldest_mark(const struct protocol_call *call)
{
	return call->peer.marks >> ((call->own.id + 1) % PARSER_MARKS * 4) & 15;
}

PARSER_INLINE __u64 parser__load(const void *bytes)
{
	struct __attribute__((may_alias)) word {
		__u64 value;
	};
#ifdef __bpf__
	/* Both architectures allow it unaligned, but clang would load byte by byte. */
	return ((const struct word *)bytes)->value;
#else
	struct word word;

	__builtin_memcpy(&word, bytes, sizeof(word));
	return word.value;
#endif
}

PARSER_INLINE void parser__copy(void *to, const void *from, const int size)
{
#ifdef __bpf__
	PARSER_UNROLL
	for (int i = 0; i < size; i += 8)
		*(volatile __u64 *)(to + i) = parser__load(from + i);
	asm volatile("" ::: "memory");
#else
	__builtin_memcpy(to, from, size);
#endif
}

PARSER_INLINE const __u8 *token__from(const struct protocol_call *call, __u64 offset)
{
	return call->token + parser__at_most(offset, PROTOCOL_TOKEN);
}

PARSER_INLINE __u32 token__be16(const struct protocol_call *call, const int offset)
{
	return call->token[offset] << 8 | call->token[offset + 1];
}

PARSER_INLINE __u32 token__be32(const struct protocol_call *call, const int offset)
{
	return token__be16(call, offset) << 16 | token__be16(call, offset + 2);
}

PARSER_INLINE __u32 token__le16(const struct protocol_call *call, const int offset)
{
	return call->token[offset] | call->token[offset + 1] << 8;
}

PARSER_INLINE __u32 token__le24(const struct protocol_call *call, const int offset)
{
	return token__le16(call, offset) | call->token[offset + 2] << 16;
}

PARSER_INLINE __u64 parser__first_bytes(__u64 word, __s64 count)
{
	return count >= 8 ? word : count <= 0 ? 0 : word & ((1ULL << count * 8) - 1);
}

PARSER_INLINE bool parser__word_is(const __u8 *bytes, const char *text, int size, __u8 fold)
{
	__u64 word = parser__load(bytes) | fold * PARSER_EACH_BYTE;

	return !parser__first_bytes(word ^ parser__load(text), size);
}

/* Compares with a literal of up to 24 bytes, a word at a time, after setting `fold` in each. */
#define BYTES_ARE(bytes, text, fold)                                                               \
	(BYTES_ARE_AT(bytes, text, fold, 0) && BYTES_ARE_AT(bytes, text, fold, 8) &&               \
	 BYTES_ARE_AT(bytes, text, fold, 16))
#define BYTES_ARE_AT(bytes, text, fold, at)                                                        \
	parser__word_is((bytes) + (at), &(text PARSER_PADDING)[at], (int)sizeof(text) - 1 - (at),  \
			fold)

#define TOKEN_MATCHES(call, offset, text, fold)                                                    \
	((call)->length >= (offset) + sizeof(text) - 1 &&                                          \
	 BYTES_ARE((call)->token + (offset), text, fold))
#define TOKEN_HAS(call, offset, text) TOKEN_MATCHES(call, offset, text, 0)
/* In either case. `text` is in lower case. */
#define TOKEN_HAS_FOLDED(call, offset, text) TOKEN_MATCHES(call, offset, text, 0x20)

PARSER_INLINE bool parser__is_letter(__u8 byte)
{
	return (__u8)((byte | 0x20) - 'a') < 26;
}

PARSER_INLINE bool parser__is_digit(__u8 byte)
{
	return (__u8)(byte - '0') < 10;
}

PARSER_INLINE bool token__is_empty_line(const struct protocol_call *call)
{
	return call->last == '\n' && call->length == 1U + (call->token[0] == '\r');
}

/* Of a word or a line that fits the token, less what ends it. */
PARSER_INLINE __u32 token__text_length(const struct protocol_call *call)
{
	bool has_return = call->length >= 2 && call->length <= PROTOCOL_TOKEN &&
			  *token__from(call, call->length - 2) == '\r';

	return call->length - 1 - has_return;
}

/* The number at `offset`, which white space or ';' must end; or -1. */
PARSER_FUNCTION __s64 token__number(__u32 offset, __u32 base)
{
	struct protocol_call *call = protocol_call();
	__u64 value = 0;

	if (!call)
		return -1;

	const __u8 *text = token__from(call, offset);
	__s64 room = (__s64)parser__at_most(call->length, PROTOCOL_TOKEN) - offset;

	PARSER_LOOP
	for (int i = 0; i < 15 && i < room; i++) {
		__u8 byte = text[i];
		__u32 digit = byte <= '9' ? byte - (__u32)'0' : (byte | 0x20) - (__u32)'a' + 10;

		if (byte <= ' ' || byte == ';')
			return i ? (__s64)value : -1;
		if (digit >= base || (byte > '9' && digit < 10))
			return -1;
		value = value * base + digit;
	}
	return -1;
}

/* The verb that so many bytes at `offset` spell, in either case. */
PARSER_FUNCTION int token__verb(__u32 offset, __u32 length)
{
	const __u64 upper_case = 0xdfdfdfdfdfdfdfdfULL;
	struct protocol_call *call = protocol_call();
	__u64 verb = VERB_OTHER;

	if (!call || length > VERB_MAX_LENGTH)
		return VERB_OTHER;

	const __u8 *text = token__from(call, offset);
	__u64 head = parser__first_bytes(parser__load(text) & upper_case, length);
	__u64 tail = parser__first_bytes(parser__load(text + 8) & upper_case, (__s64)length - 8);

	_Static_assert(VERB_COUNT <= 256, "the search takes eight steps");
	PARSER_LOOP
	for (__u64 step = 128; step; step /= 2) {
		if (verb + step >= VERB_COUNT)
			continue;

		const char *name = verb__name(verb + step);
		__u64 theirs = parser__load(name), ours = head;

		if (theirs == ours) {
			theirs = parser__load(name + 8);
			ours = tail;
		}
		if (theirs == ours)
			return verb + step;
		if (__builtin_bswap64(theirs) < __builtin_bswap64(ours))
			verb += step;
	}
	return VERB_OTHER;
}

/* How many letters and underscores stand at `offset`, up to one more than a verb can have. */
PARSER_FUNCTION __u32 token__letters(__u32 offset)
{
	struct protocol_call *call = protocol_call();
	__u32 count = 0;

	if (!call)
		return 0;

	const __u8 *text = token__from(call, offset);
	__u32 end = parser__at_most(call->length, PROTOCOL_TOKEN);

	PARSER_LOOP
	while (count <= VERB_MAX_LENGTH && offset + count < end &&
	       (parser__is_letter(text[count]) || text[count] == '_'))
		count++;
	return count;
}

/* A statement's first keyword, or QUERY. */
PARSER_FUNCTION int token__sql_verb(__u32 offset)
{
	struct protocol_call *call = protocol_call();

	if (!call)
		return VERB_QUERY;
	PARSER_LOOP
	for (int i = 0; i < 24 && offset < call->length; i++, offset++)
		if (*token__from(call, offset) > ' ')
			break;
	return token__verb(offset, token__letters(offset)) ?: VERB_QUERY;
}

/* Reports the token as the latest request's path, if paths are wanted and it is one. */
PARSER_FUNCTION int token__tell_path(void)
{
	struct protocol_call *call = protocol_call();

	if (!call || !call->wants_paths || !call->length || call->token[0] != '/')
		return 0;
	__builtin_memset(call->path, 0, sizeof(call->path));
	PARSER_LOOP
	for (__u32 i = 0; i < PROTOCOL_PATH_SIZE && i < call->length; i++) {
		__u8 byte = call->token[i];

		if (byte <= ' ' || byte == '?' || byte == '#' || byte == ';')
			break;
		call->path[i] = byte;
	}
	parser__tell(call, PROTOCOL_PATH, call->own.id);
	return 0;
}
