/* Shared by the files that implement runtimes.h. */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/runtime/runtime.h"
#include "libtrace/runtime/runtimes.h"
#include "libtrace/sys/procmaps.h"

struct known_runtime {
	const struct runtime_reader *reader;
	struct module *module;
	uint32_t module_number;
	struct runtime_build build;
	bool is_missed; /* its build has a problem, and a stack is the worse for it */
	bool has_worked;
	const char *failure; /* what went wrong with a process, or NULL */
	bool was_reported;
};

struct jit_frame_key {
	struct runtime_process_key process;
	uint64_t word, detail;
};

struct word_span {
	uint32_t first, count;
};

struct runtimes {
	struct runtime_publisher publisher;
	VEC(struct known_runtime) known; /* by file number */
	struct table chain_names;	 /* a ROLE_CHAIN_FRAME word to a WORD_RESOLVED, or to 0 */
	struct table frame_numbers;	 /* struct frame_identity to a WORD_RESOLVED */
	struct table processes;		 /* as in the runtime_processes map */
	int refusal; /* why a process with anonymous code could not be looked into, or 0 */
	struct table jit_names; /* struct jit_frame_key to a struct word_span of jit_words */
	bool turned_away, reported_turning_away; /* a file, for lack of a number */
	VEC(uint64_t) jit_words;
	VEC(struct frame) frames;
	struct pool strings;
};

struct frame_identity {
	const char *name;
	uint16_t file, kind, inlined, unnamed;
};

#define FAILURE_NONSENSE "has memory that makes no sense"
#define FAILURE_REFUSED "cannot be read without CAP_SYS_PTRACE"
#define FAILURE_HANGS "hangs whoever reads its memory"

/* Both may give NULL. A runtime whose build has a problem is in no module. */
struct known_runtime *runtimes__by_number(const struct runtimes *runtimes, uint32_t file);
struct known_runtime *runtimes__in_module(const struct runtimes *runtimes, uint32_t module);
/* Opens a mapping's file if its path suggests a runtime, and returns that runtime or NULL. */
struct known_runtime *runtimes__in_mapping(struct runtimes *runtimes, uint32_t tgid, uint32_t tid,
					   const struct procmap *map);
/* The address of the runtime's globals, or 0 if this is not the mapping that tells. */
uint64_t known_runtime__globals(const struct known_runtime *runtime, uint64_t start, uint64_t end,
				uint64_t offset);
/* Notes what a failed guard__call() or peek means. */
void known_runtime__note_error(struct known_runtime *runtime, int err);

/* What a process with anonymous code runs. NULL if it is too early to tell. */
const struct runtime_process *runtimes__describe_process(struct runtimes *runtimes,
							 const struct runtime_thread *thread);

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
