/* Lines of text files, however they were saved. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * Reads up to LF, CRLF, CR or the end into a buffer of max_bytes + 1. The NULs that a crash can
 * leave become spaces. Returns 1, 0 at the end, -E2BIG, or the stream's error.
 */
int line__read(FILE *in, char *line, size_t max_bytes);

/* Whether a file that starts so is in UTF-16, or compressed. */
bool line__is_encoded(const char *first_line);
