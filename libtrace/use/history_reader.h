/* Reads the JSON lines of usecheck and tstates into a history. */
#pragma once

#include "libtrace/cli/word_list.h"
#include "libtrace/io/line.h"
#include "libtrace/use/history.h"

#define HISTORY_MAX_LINE_BYTES (1 << 20)

struct history_reader;

/* It takes the lines of the hosts that the patterns allow, and one that is repeated only once. */
struct history_reader *history_reader__new(struct history *history, const struct word_list *hosts);
/* Returns as line__read_all() does, or -EPROTONOSUPPORT for a later schema. */
int history_reader__read(struct history_reader *reader, FILE *in, struct line_tally *lines);
/* Adds tstates's windows, whose lines may be in any file and order, and frees the reader. */
void history_reader__finish(struct history_reader *reader);
