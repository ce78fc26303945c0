/* The language runtimes that a run has met, and the names of their frames. */
#pragma once

#include "bpf/abi/runtime/runtime.h"
#include "libtrace/sym/module.h"
#include "libtrace/sys/procmaps.h"

struct runtimes;

struct runtime_thread {
	uint32_t tgid, tid;
	uint64_t address_space;
	uint64_t thread_pointer; /* for runtimes__walk_chain() only */
};

/* How BPF is told. A process with no JIT is published too, as RUNTIME_NONE. NULL withdraws. */
struct runtime_publisher {
	void (*file)(void *context, const struct runtime_file_key *key,
		     const struct runtime_file *file);
	void (*process)(void *context, const struct runtime_process_key *key,
			const struct runtime_process *process);
	/* Opens a file, and passes it to runtimes__meet_file() if it is new. Returns its number. */
	uint32_t (*open)(void *context, const struct mapped_file *file);
	/* The same for the file whose code an anonymous mapping holds. Sets the offset in it. */
	uint32_t (*open_moved)(void *context, const struct runtime_thread *thread,
			       struct procmap *map);
	void *context;
};

/* A user stack, leaf first, with room for MAX_STACK_WORDS. */
struct stack_words {
	uint64_t *words;
	uint32_t count;
	bool truncated;
};

struct runtimes *runtimes__new(const struct runtime_publisher *publisher);
void runtimes__free(struct runtimes *runtimes);
DEFINE_OWNED(runtimes, runtimes__free)

/* Before any file is met. */
void runtimes__want_lines(struct runtimes *runtimes);
/* Returns Python's kind and those met so far, as bits. BPF is taken to have their steps alone. */
uint32_t runtimes__close_list(struct runtimes *runtimes);
/* Tells BPF of the files that were met before its maps existed. */
void runtimes__publish_files(struct runtimes *runtimes);

void runtimes__meet_file(struct runtimes *runtimes, struct module *module, uint32_t number);
/* Forgets a module that is about to be freed, and the processes that ran it. Names are kept. */
void runtimes__release_file(struct runtimes *runtimes, uint32_t number);
bool runtimes__has_file(const struct runtimes *runtimes, uint32_t number);
/*
 * Looks for runtimes among a process's files, so that even its first stack has their frames. False
 * if it does not show its mappings.
 */
bool runtimes__meet_process(struct runtimes *runtimes, uint32_t tid);
/* The same for one process of each program that is named like an interpreter. */
void runtimes__meet_programs(struct runtimes *runtimes);

/* Adds a sleeping thread's chain. Returns WALK_MORE if the mapping is no interpreter's. */
enum walk_end runtimes__walk_chain(struct runtimes *runtimes, const struct runtime_thread *thread,
				   const struct code_mapping *mapping, struct stack_words *stack);
void runtimes__take_name(struct runtimes *runtimes, const struct name_message *message);

/* Whether a frame's word is in code that a JIT may own: anonymous, or set apart in its file. */
bool runtimes__may_be_jit(const struct runtimes *runtimes, uint64_t word);

/* A walk that stands in such code. */
struct jit_walk {
	const struct runtime_thread *thread;
	struct unwind_state *state; /* settled */
	bool (*read_stack)(void *context, uint64_t address, void *out, size_t size);
	void *context;
};

/* Steps over one frame or more, or returns WALK_NOT_JIT. */
enum walk_end runtimes__walk_jit(struct runtimes *runtimes, const struct jit_walk *walk,
				 struct stack_words *stack);

/* A frame in such code that the unwinder has stepped, and the words that it was given. */
struct stepped_words {
	struct stepped_frame frame;
	uint32_t first, end;
};

/* Once a walk has ended, lets a runtime put its own frames in place of those. Leaf first. */
void runtimes__name_stepped(struct runtimes *runtimes, const struct runtime_thread *thread,
			    const struct stepped_words *frames, size_t count,
			    struct stack_words *stack);

/*
 * Puts a WORD_RESOLVED for each of the runtimes' frames in its place among the native ones, and
 * leaves no other word of theirs. Call it as soon as the stack arrives.
 */
void runtimes__resolve(struct runtimes *runtimes, const struct runtime_thread *thread,
		       uint32_t max_depth, struct stack_words *stack);
const struct frame *runtimes__frame(const struct runtimes *runtimes, uint64_t word);

/* BPF sends each name again from now on, so the next eviction drops those that it has not. */
void runtimes__begin_round(struct runtimes *runtimes);
/*
 * Frees the frames that are out of use, and forgets the processes that have gone. Every
 * WORD_RESOLVED becomes void, unless it is traded for a new one between the first call and the
 * last.
 */
void runtimes__begin_eviction(struct runtimes *runtimes);
uint64_t runtimes__carry(struct runtimes *runtimes, uint64_t word);
void runtimes__end_eviction(struct runtimes *runtimes);

/* A line on a runtime whose frames are missing, or NULL. Each comes once; the caller frees it. */
char *runtimes__next_problem(struct runtimes *runtimes);
