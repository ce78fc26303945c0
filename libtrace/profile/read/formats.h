/*
 * The formats of saved stacks. A recognizer is given a trimmed line that it may change. A reader
 * returns as line__read_all() and stack_reader__count() do.
 */
#pragma once

#include "libtrace/profile/read/reader.h"

/* How many counts end the line: 0, 1 or 2. */
int folded__counts(char *line);
int folded__read(struct stack_reader *reader, FILE *in);

bool perf_script__is_heading(char *line);
int perf_script__read(struct stack_reader *reader, FILE *in);

/* The length of "@name" in a line that starts a map's entry, or 0. */
size_t bpftrace__map_length(const char *line);
int bpftrace__read(struct stack_reader *reader, FILE *in);

/* The text of BCC, DTrace and our own tools. */
int stack_blocks__read(struct stack_reader *reader, FILE *in);

int stack_objects__read(struct stack_reader *reader, FILE *in);

bool pprof__starts(const uint8_t *bytes, size_t size);
/* -EBADMSG if it is damaged, -EDOM for a negative value, -EFBIG if it is too large. */
int pprof__read(struct stack_reader *reader, FILE *in);

/* Any of them, gzipped or not. Closes fd. -EBADMSG for damaged gzip, -ENOEXEC for perf.data. */
int any_format__read(struct stack_reader *reader, int fd);
