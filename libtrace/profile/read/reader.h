/* What the readers of saved stacks share: each gathers a stack's names, then counts it. */
#pragma once

#include "libtrace/io/line.h"
#include "libtrace/profile/flame_graph.h"

#define READER_MAX_LINE_BYTES (4 << 20)
#define READER_MAX_FRAMES 8192
#define READER_MAX_NODES 20000000
#define READER_MAX_NAME_BYTES (1 << 30) /* a small gzip file can hold far more */
#define READER_MAX_COUNT 1e20

#define BLANKS " \t"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define KIND_FROM_NAME FLAME_KINDS
#define UNKNOWN_NAME "[unknown]"

struct gathered_frame {
	size_t name; /* an offset into `names` */
	enum flame_kind kind;
};

struct stack_reader {
	struct flame_graph *graph;
	enum flame_series series;
	size_t earlier_nodes; /* the root, and those of earlier files */

	struct line_tally lines;
	const char *unit;    /* NULL unless the file tells it; a time is always in "us" */
	const char *measure; /* the event or map that is read, where a file can hold several */
	const char *doubt;   /* a reading that the user must be told of */
	bool off_cpu;
	bool compares;	      /* the file holds both series */
	size_t asleep, awake; /* stacks that end in the scheduler, and that end elsewhere */

	VEC(struct gathered_frame) frames;
	VEC(char) names;
	size_t first_line;  /* of the gathered frames */
	uint32_t last_node; /* where the latest stack ends */
	bool too_deep;
	size_t name_bytes; /* that the file added to the graph */
	bool is_filtered;
	const char *first_end; /* the time of memleak's first report */
};

void stack_reader__done(struct stack_reader *reader);

void stack_reader__push(struct stack_reader *reader, const char *name, enum flame_kind kind);
/* Good until the next push. */
char *stack_reader__name(const struct stack_reader *reader, size_t frame);
void stack_reader__reverse(struct stack_reader *reader, size_t first, size_t end);
/*
 * Counts the gathered frames, root first, and forgets them. `before` is for a file that compares.
 * Past a limit above, returns -ELOOP (frames), -ENOSPC (nodes), -EFBIG (names) or -ERANGE (count).
 */
int stack_reader__count(struct stack_reader *reader, double count, double before);
/* Forgets the gathered frames, if any, and tallies their lines as skipped. */
void stack_reader__abandon(struct stack_reader *reader, const char *reason);
/* Tallies the line being read as skipped. Returns 0. */
int stack_reader__skip(struct stack_reader *reader, const char *reason);
/* Tells the user, and the picture's heading, that a filter was applied before the file was saved.
 */
void stack_reader__note_filter(struct stack_reader *reader, const char *remark);
/* Names the graph, if the event is one that holds waits. */
void stack_reader__note_event(struct stack_reader *reader, const char *event);
/* Whether it is the first measure that the file named. Unlike things are never added up. */
bool stack_reader__takes(struct stack_reader *reader, const char *measure);

/* In place. */
char *stack_line__trim(char *text);
/* Such as 12, 0.5 or 1.5e6. */
bool stack_line__parse_count(const char *text, double *ret_count);
/* What tracers print before and between their reports. */
bool stack_line__is_banner(const char *text);
/* Removes "+0x1f" or "+31" from the end of a name, or from before its " (file:line)". */
void stack_line__drop_offset(char *name);
/* The name in "ADDRESS name+OFFSET (module)", or NULL if it has no address. In place. */
char *stack_line__perf_frame(char *text, enum flame_kind *ret_kind);
