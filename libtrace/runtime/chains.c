/* An interpreter's frames: read from a sleeping thread, named, and spliced among native ones. */
#include <string.h>

#include "libtrace/runtime/endless_function.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/runtimes_internal.h"
#include "libtrace/guard/guard.h"

#define NAMES_PER_JOB 32
/* How many frames a call of the loop can have under it before and after its own frames exist. */
#define MAX_FRAMES_UNDER_IDLE_LOOP 2

struct chain_job {
	struct job_memory memory;
	struct runtime_file file;
	uint64_t globals; /* 0 once the thread has been found */
	struct chain_cursor cursor;
	uint32_t count;
	uint8_t roles[NAMES_PER_JOB];
	struct runtime_name names[NAMES_PER_JOB];
};

static bool find_thread(struct chain_job *job)
{
	enum chain_search result = CHAIN_SEARCHING;

	chain__start(&job->file, job->globals, &job->cursor, &job->memory);
	job->globals = 0;
	for (int i = 0; i < RUNTIME_SEARCH_ROUND * RUNTIME_SEARCH_ROUND && !result; i++)
		result = chain__search(&job->file, &job->cursor, &job->memory);
	return result == CHAIN_FOUND;
}

static void read_some_frames(void *data)
{
	struct chain_job *job = data;

	job->count = 0;
	if (job->globals && !find_thread(job)) {
		job->roles[job->count++] = ROLE_CHAIN_CUT;
		return;
	}
	for (; job->count < NAMES_PER_JOB && job->cursor.frame; job->count++)
		job->roles[job->count] = chain__step(&job->file, &job->cursor,
						     &job->names[job->count], &job->memory);
}

/* Returns false once the chain is cut. */
static bool add_frames(struct runtimes *runtimes, const struct chain_job *job,
		       struct stack_words *stack)
{
	for (uint32_t i = 0; i < job->count; i++) {
		uint64_t id = 0;

		if (job->roles[i] == ROLE_CHAIN_CUT || stack->count >= MAX_STACK_WORDS - 1)
			return false;
		if (job->roles[i] == ROLE_CHAIN_SKIP)
			continue;
		if (job->roles[i] != ROLE_CHAIN_BOUNDARY)
			id = runtimes__keep_name(runtimes, &job->memory.peek, ROLE_CHAIN_FRAME,
						 job->file.number, &job->names[i]);
		stack_words__push(stack, word__of_runtime(job->roles[i], job->file.number, id));
	}
	return !job->cursor.frame || job->cursor.steps < MAX_STACK_WORDS;
}

enum walk_end runtimes__walk_chain(struct runtimes *runtimes, const struct runtime_thread *thread,
				   const struct code_mapping *mapping, struct stack_words *stack)
{
	struct known_runtime *runtime = runtimes__in_module(runtimes, mapping->module);

	if (!runtime || !runtime->build.file.has_chain)
		return WALK_MORE;

	struct chain_job job = {
		.memory.peek = { .tgid = thread->tgid, .tid = thread->tid },
		.file = runtime->build.file,
		.globals = runtime_file__globals(&runtime->build.file, mapping->start, mapping->end,
						 mapping->offset),
		.cursor.thread_pointer = thread->thread_pointer,
	};

	if (!job.globals)
		return WALK_MORE;
	do {
		int err = guard__call(thread->tgid, read_some_frames, &job, sizeof(job));

		if (err || !add_frames(runtimes, &job, stack)) {
			known_runtime__note_error(runtime, err ?: job.memory.peek.err);
			stack_words__push(stack,
					  word__of_runtime(ROLE_CHAIN_CUT, job.file.number, 0));
			return WALK_CHAIN_CUT;
		}
	} while (job.cursor.frame);
	return WALK_CHAIN_WHOLE;
}

static bool is_chain_word(uint64_t word)
{
	return word__kind(word) == WORD_RUNTIME && word__role(word) <= ROLE_CHAIN_CUT;
}

static bool is_in_file(const struct known_runtime *runtime, uint64_t word)
{
	return word__kind(word) == WORD_MODULE && word__module(word) == runtime->module_number;
}

static bool is_in_code(const struct known_runtime *runtime, struct offset_range code, uint64_t word)
{
	return is_in_file(runtime, word) &&
	       (word & WORD_OFFSET_MASK) - code.start < code.end - code.start;
}

/* A chain that BPF read by a wrong guess at the interpreter finds no loop to replace. */
static bool is_loop(const struct known_runtime *runtime, uint64_t word)
{
	for (size_t i = 0; i < MAX_LOOP_PARTS; i++) {
		if (is_in_code(runtime, runtime->build.loop[i], word))
			return true;
	}
	return false;
}

struct splice {
	struct runtimes *runtimes;
	const struct known_runtime *runtime;
	const uint64_t *chain, *chain_end; /* what is left of it */
	bool is_cut;
	uint32_t calls; /* of the loop, by the chain's account */
	uint32_t loops; /* the same, by the native stack's */
	uint32_t first_loop;
	struct stack_words out;
};

/* Moves the frames of one call of the loop to the output. Returns whether there were any. */
static bool place_call(struct splice *splice)
{
	uint32_t before = splice->out.count;

	while (splice->chain < splice->chain_end) {
		uint64_t word = *splice->chain++;
		uint64_t id = word__of_runtime(ROLE_CHAIN_FRAME, word__runtime_file(word), word);
		const struct copied_name *named = table__find(&splice->runtimes->copied_names, &id);

		if (named && named->word)
			stack_words__push(&splice->out, named->word);
		if (word__role(word) != ROLE_CHAIN_FRAME)
			break;
	}
	return splice->out.count > before;
}

static bool starts_coroutine(const struct splice *splice, uint64_t word)
{
	const struct known_runtime *runtime =
		word__kind(word) == WORD_MODULE
			? runtimes__in_module(splice->runtimes, word__module(word))
			: NULL;

	return runtime && runtime->build.starts_coroutines;
}

/*
 * A greenlet borrows the thread's stack below the point where it was started. What lies above is
 * whatever was there last, and no caller of its, so the native frames are cut off there. One
 * that runs only native code looks like a chain that could not be read, so is not called whole.
 */
static void count_calls(struct splice *splice, struct stack_words *native)
{
	splice->is_cut = word__role(splice->chain_end[-1]) == ROLE_CHAIN_CUT;
	splice->chain_end -= splice->is_cut;
	for (const uint64_t *word = splice->chain; word < splice->chain_end; word++)
		splice->calls +=
			word__role(*word) != ROLE_CHAIN_FRAME || word + 1 == splice->chain_end;
	for (uint32_t i = 0, depth = 0; i < native->count; i++) {
		if (is_loop(splice->runtime, native->words[i]) && !splice->loops++)
			splice->first_loop = depth;
		depth += word__kind(native->words[i]) != WORD_ADDRESS;
		if ((splice->calls ? !splice->is_cut && splice->loops >= splice->calls
				   : !splice->loops) &&
		    starts_coroutine(splice, native->words[i]))
			*native = (struct stack_words){ native->words, i + 1, !splice->calls };
	}
}

/*
 * The two accounts differ in passing. A loop that is starting or ending has no frame yet, and a
 * generator that is being thrown into has a frame but no loop. Both happen at the leaf, and a
 * chain whose innermost call could not be read starts at the next one. Such loops stay native.
 */
static void interleave(struct splice *splice, const struct stack_words *native)
{
	bool is_whole = !native->truncated && !splice->is_cut;
	uint32_t idle =
		is_whole && splice->loops > splice->calls ? splice->loops - splice->calls : 0;
	uint32_t extra =
		is_whole && splice->calls > splice->loops ? splice->calls - splice->loops : 0;
	uint64_t address = 0;
	bool follows_loop = false;

	for (uint32_t i = 0; i < native->count; i++) {
		uint64_t word = native->words[i];
		bool placed = false;

		if (word__kind(word) == WORD_ADDRESS) {
			address = word;
			continue;
		}

		bool is_trampoline = follows_loop && splice->runtime->ops->has_trampolines &&
				     word__kind(word) == WORD_ANONYMOUS;

		follows_loop = is_loop(splice->runtime, word);
		if (is_trampoline ||
		    is_in_code(splice->runtime, splice->runtime->build.hidden, word))
			continue;
		if (follows_loop) {
			for (; extra; extra--)
				placed |= place_call(splice);
			if (idle)
				idle--;
			else
				placed |= place_call(splice);
		}
		if (placed && splice->is_cut && splice->chain == splice->chain_end)
			break;
		if (!placed && address)
			stack_words__push(&splice->out, address);
		if (!placed)
			stack_words__push(&splice->out, word);
	}
	while (splice->chain < splice->chain_end)
		place_call(splice);
}

static bool is_coroutine_entry(struct known_runtime *runtime, uint64_t word)
{
	if (!runtime->ops->has_coroutines || !is_in_file(runtime, word))
		return false;
	if (word != runtime->coroutine_entry &&
	    endless_function__holds(runtime->module, word & WORD_OFFSET_MASK))
		runtime->coroutine_entry = word;
	return word == runtime->coroutine_entry;
}

/* Only the innermost call can be without its loop. */
static bool ends_at_coroutine(struct known_runtime *runtime, const struct splice *splice,
			      const struct stack_words *native)
{
	return native->truncated && native->count && !splice->is_cut &&
	       splice->loops + 1 >= splice->calls &&
	       is_coroutine_entry(runtime, native->words[native->count - 1]);
}

void runtimes__splice_chain(struct runtimes *runtimes, struct stack_words *stack)
{
	uint64_t words[MAX_STACK_WORDS];
	struct splice splice = { .runtimes = runtimes,
				 .chain_end = stack->words + stack->count,
				 .out = { .words = words } };

	while (stack->count && is_chain_word(stack->words[stack->count - 1]))
		stack->count--;
	splice.chain = stack->words + stack->count;
	if (splice.chain == splice.chain_end)
		return;

	struct known_runtime *runtime =
		runtimes__by_number(runtimes, word__runtime_file(*splice.chain));

	if (!runtime || runtime->is_late)
		return;
	splice.runtime = runtime;
	if (ARCH_ARM64 && runtime->ops->has_coroutines)
		endless_function__drop_callers(runtime->module, runtime->module_number, stack);
	count_calls(&splice, stack);
	if (!splice.loops && !stack->truncated)
		return;
	if (!splice.calls) {
		/* Only the innermost call can be without a frame. */
		if (splice.loops > 1 || splice.first_loop > MAX_FRAMES_UNDER_IDLE_LOOP)
			runtime->failure = runtime->failure ?: FAILURE_NONSENSE;
		return;
	}
	runtime->has_worked = true;
	stack->truncated &= !ends_at_coroutine(runtime, &splice, stack);
	interleave(&splice, stack);
	memcpy(stack->words, words, splice.out.count * sizeof(*words));
	stack->count = splice.out.count;
	stack->truncated |= splice.out.truncated || splice.is_cut;
}
