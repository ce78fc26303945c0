/* Reads back the text that prom__write() made, give or take blanks at the ends of lines. */
#pragma once

#include "libtrace/io/prom.h"

#define PROM_MAX_METRICS 256

/*
 * Fills an empty set, which the caller frees whatever the result. An empty text is an empty set.
 * Returns 0, -ENOEXEC for another program's text, -EPROTONOSUPPORT for a later format, or
 * -EBADMSG with the number of the first damaged line.
 */
int prom__parse(struct prom *prom, const char *text, size_t size, size_t *ret_line);
