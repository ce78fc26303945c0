/* Checks a scripted conversation: whole, cut in two at every byte, and a byte at a time. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/conversation.h"
#include "tests/unit/unit.h"

/* What one end says, and what conversation.h's log gains by it. Its index is its stamp. */
struct line {
	bool is_reply;
	const char *bytes;
	size_t size;
	const char *log;
	enum protocol_timing timing;
};

#define SAYS(is_reply, text, log, timing)                                                          \
	{                                                                                          \
		is_reply, text, sizeof(text) - 1, log, timing                                      \
	}
#define CLIENT(text) SAYS(false, text, "", TIMING_PARSED)
#define SERVER(text, log) SAYS(true, text, log, TIMING_PARSED)
#define UNSEEN(is_reply, size, log, timing)                                                        \
	{                                                                                          \
		is_reply, NULL, size, log, timing                                                  \
	}

#define DIALOGUE(protocol, ...)                                                                    \
	do {                                                                                       \
		const struct line lines[] = { __VA_ARGS__ };                                       \
		check_dialogue(protocol, lines, sizeof(lines) / sizeof(*lines), __LINE__);         \
	} while (0)

/* In pieces of `first` bytes, then `rest`. Any piece with data under TLS makes it a turn. */
static inline enum protocol_timing say(struct conversation *talk, const struct line *line,
				       size_t stamp, size_t first, size_t rest)
{
	enum protocol_timing timing = TIMING_NONE;

	for (size_t at = 0, size; at < line->size; at += size) {
		size = at ? rest : first;
		size = size < line->size - at ? size : line->size - at;

		enum protocol_timing piece = conversation__feed(
			talk, line->is_reply, line->bytes ? line->bytes + at : NULL, size, stamp);

		if (piece != TIMING_NONE || line->timing == TIMING_NONE)
			timing = piece;
	}
	return timing;
}

static inline void check_cut(enum protocol protocol, const struct line *lines, size_t count,
			     size_t first, size_t rest, int source_line)
{
	static struct conversation talk;

	talk = (struct conversation){ .window = first % 3 ? PROTOCOL_WINDOW : 7,
				      .junk = "\n0\xff h"[first % 5] };
	for (size_t i = 0; i < count; i++) {
		enum protocol_timing timing = lines[i].timing;

		talk.log[0] = '\0';
		if (lines[i].size)
			timing = say(&talk, &lines[i], i, first, rest);
		else
			conversation__close(&talk);
		if (strcmp(talk.log, lines[i].log) != 0 || timing != lines[i].timing)
			fail_msg(
				"line %zu of the dialogue at %d, cut at %zu and every %zu: \"%s\", timing %d",
				i, source_line, first, rest, talk.log, timing);
	}
	assert_string_equal(protocol__name(talk.protocol), protocol__name(protocol));
}

static inline void check_dialogue(enum protocol protocol, const struct line *lines, size_t count,
				  int source_line)
{
	size_t longest = 0;

	for (size_t i = 0; i < count; i++)
		if (lines[i].bytes && lines[i].size > longest)
			longest = lines[i].size;
	for (size_t first = longest; first; first--)
		check_cut(protocol, lines, count, first, SIZE_MAX, source_line);
	for (size_t size = 1; size <= 3 && longest; size++) {
		bool is_huge = false;

		for (size_t i = 0; i < count; i++)
			is_huge |= lines[i].size > 100000;
		if (!is_huge)
			check_cut(protocol, lines, count, size, size, source_line);
	}
}
