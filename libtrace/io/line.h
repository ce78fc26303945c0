/* Lines of text files, however they were saved. */
#pragma once

#include <stdio.h>

#include "libtrace/base/macros.h"

/* What became of a file's lines. All zeroes is none read. */
struct line_tally {
	size_t last; /* the number of the line being read */
	size_t used, skipped;
	size_t first_skipped;
	char first_reason[96];
	size_t foreign; /* sound lines of another kind of data */
	char first_foreign_tool[32];
};

/* Counts the line being read as foreign. */
void line_tally__pass_over(struct line_tally *tally, const char *tool);
/* Counts the line being read as skipped. */
void line_tally__skip(struct line_tally *tally, const char *reason, ...) PRINTF_LIKE(2);

/*
 * Calls use() for each line, which ends at LF, CRLF, CR or the file's end. The NULs that a crash
 * can leave become spaces. Returns 0, use()'s first failure, -E2BIG for a long line, -EILSEQ for
 * UTF-16 or compressed data, or the stream's error.
 */
int line__read_all(FILE *in, size_t max_bytes, struct line_tally *tally,
		   int (*use)(void *context, char *line), void *context);

/* Past blanks and byte-order marks, which joining files with cat can put anywhere. */
char *line__skip_padding(char *text);
