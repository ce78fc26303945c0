/* Lines of text files, however they were saved. */
#pragma once

#include <stdio.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * Calls use() for each line, which ends at LF, CRLF, CR or the file's end, and counts them in
 * *number. The NULs that a crash can leave become spaces. Returns 0, use()'s first failure, -E2BIG
 * for a long line, -EILSEQ for UTF-16 or compressed data, or the stream's error.
 */
int line__read_all(FILE *in, size_t max_bytes, size_t *number,
		   int (*use)(void *context, char *line), void *context);
