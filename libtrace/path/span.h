/* A slow span with its path, and the words that every format uses for them. */
#pragma once

#include "libtrace/io/labels.h"
#include "libtrace/net/flow.h"
#include "libtrace/path/path.h"
#include "libtrace/profile/stack_profile.h"

struct span {
	struct trigger trigger;
	uint64_t wall_end_ns;
	const char *title;    /* such as "GET :8080"; untrusted */
	struct labels what;   /* the same, as keys */
	struct labels labels; /* the service, and those of --label */
	/* 1; in a storm, how many it was drawn from; 0 if it is open and will be shown again. */
	uint64_t stands_for;
	struct path path;
	uint64_t search_ns;  /* the CPU time that finding it took */
	struct table stacks; /* from a piece's `stack` to its struct task_stacks */
};

static inline uint64_t trigger__ns(const struct trigger *trigger)
{
	return trigger->end_ns - trigger->began_ns;
}

/* Its service, if it has one, and its title. Untrusted, and the caller frees it. */
char *span__describe(const struct span *span);
/* A piece's thread and stacks. The name is "" if it is not known. */
struct task_stacks span__task(const struct span *span, const struct piece *piece);
/* Marks what lies under the Go scheduler's sleeps, once the stacks are named. */
void span__doubt_go(struct span *span);

const char *piece_state__name(enum piece_state state);
/* NULL if it has none. */
const char *piece__peer(const struct piece *piece, char text[static ENDPOINT_SIZE]);

struct doubt_words {
	enum doubt doubt;
	const char *key, *explanation;
};
/* It ends with {}. */
extern const struct doubt_words doubt_words[];

/*
 * A few of the frames that say most, leaf first, as "fsync < save < main". It leaves out the
 * stack's first `skipped`. Untrusted, and the caller frees it.
 */
char *stack__in_brief(const struct stack *stack, uint32_t skipped);
/* "held up a/1 in f, which held up b/2 in g", or "". The same holds for it. */
char *span__describe_chain(const struct span *span, const struct piece *piece);
