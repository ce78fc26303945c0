/* Shared by the files that implement runtimes.h. */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/runtime/runtime.h"
#include "libtrace/runtime/runtimes.h"
#include "libtrace/sys/procmaps.h"

/* All zeroes once it is released. */
struct known_runtime {
	const struct runtime *ops;
	struct module *module;
	uint32_t module_number;
	struct runtime_build build;
	bool is_late;	/* it has a chain, whose steps BPF was loaded without */
	bool is_missed; /* it is late or its build has a problem, and a stack is the worse for it */
	bool has_worked;
	const char *failure; /* what went wrong with a process, or NULL */
	bool was_reported;
	uint64_t coroutine_entry; /* the frame that last proved to be one */
};

struct jit_frame_key {
	uint64_t word, detail;
};

struct word_span {
	uint32_t first, count;
};

struct known_process {
	struct runtime_process description;
	struct table names; /* struct jit_frame_key to a struct word_span of words */
	VEC(uint64_t) words;
	bool is_in_use, is_gone; /* since the last eviction; at it */
};

struct copied_name {
	uint64_t word; /* a WORD_RESOLVED, or 0 */
	uint64_t round;
};

/* What each WORD_RESOLVED stands for. */
struct named_frames {
	struct table by_identity; /* struct frame_identity to a struct named_frame */
	struct pool strings;
};

struct named_frame {
	struct frame frame;
	uint64_t word;
};

#define NAMED_FRAMES                                                                               \
	((struct named_frames){ .by_identity =                                                     \
					TABLE_OF(struct frame_identity, struct named_frame) })

struct runtimes {
	struct runtime_publisher publisher;
	bool wants_lines;
	uint32_t loaded;		 /* the kinds whose steps BPF has */
	VEC(struct known_runtime) known; /* by file number */
	struct table copied_names;	 /* a name_message's id to a struct copied_name */
	struct table processes;		 /* struct runtime_process_key to struct known_process */
	int refusal; /* why a process with anonymous code could not be looked into, or 0 */
	size_t jit_name_count;			 /* in all processes */
	bool turned_away, reported_turning_away; /* a file, for lack of a number */
	struct named_frames frames, old_frames;	 /* the second only during an eviction */
	uint64_t round;
};

struct frame_identity {
	const char *name; /* with a line, it ends in its source file: see name_text.h */
	uint32_t line;
	uint8_t file, kind, inlined, unnamed;
};

#define FAILURE_NONSENSE "has memory that makes no sense"
#define FAILURE_REFUSED "cannot be read without CAP_SYS_PTRACE"
#define FAILURE_HANGS "hangs whoever reads its memory"

/* Both may give NULL. A runtime whose build has a problem is in no module. */
struct known_runtime *runtimes__by_number(const struct runtimes *runtimes, uint32_t file);
struct known_runtime *runtimes__in_module(const struct runtimes *runtimes, uint32_t module);
/*
 * Opens a mapping's file if its path or size suggests a runtime. Returns that, or NULL. Text that
 * was moved to huge pages gets its offset back.
 */
struct known_runtime *runtimes__in_mapping(struct runtimes *runtimes,
					   const struct runtime_thread *thread,
					   struct procmap *map);
/* Notes what a failed guard__call() or peek means. */
void known_runtime__note_error(struct known_runtime *runtime, int err);

/* What a process with anonymous code runs. NULL if it is too early to tell. */
struct known_process *runtimes__open_process(struct runtimes *runtimes,
					     const struct runtime_thread *thread);

/* The last process takes the index. */
void runtimes__release_process(struct runtimes *runtimes, size_t index);
void runtimes__forget_names(struct runtimes *runtimes, struct known_process *process);

/* Takes a name that user space has copied, as if BPF had sent it. Returns its id. */
uint64_t runtimes__keep_name(struct runtimes *runtimes, const struct peek *source,
			     enum runtime_role role, uint32_t file,
			     const struct runtime_name *name);

/* The WORD_RESOLVED of a stepped frame's own function, or 0 for any other frame. */
uint64_t runtimes__copied_frame(const struct runtimes *runtimes, const struct jit_frame_key *key);

void named_frames__done(struct named_frames *frames);
/* The WORD_RESOLVED of a frame. The name is copied. */
uint64_t runtimes__intern(struct runtimes *runtimes, struct frame_identity identity);
void runtimes__name_jit_frames(struct runtimes *runtimes, const struct runtime_thread *thread,
			       struct stack_words *stack);
void runtimes__splice_chain(struct runtimes *runtimes, struct stack_words *stack);

static inline void stack_words__push(struct stack_words *stack, uint64_t word)
{
	if (stack->count < MAX_STACK_WORDS)
		stack->words[stack->count++] = word;
	else
		stack->truncated = true;
}
