/* Names a JIT's frames while their process lives, and remembers the names. */
#include <string.h>

#include "libtrace/runtime/runtimes_internal.h"
#include "libtrace/guard/guard.h"

/* Past this, names are read afresh. Stacks keep theirs. */
#define MAX_REMEMBERED 100000
/* On a busy host, waking the guard's thread costs far more than reading a name. */
#define FRAMES_PER_JOB 64

struct name_job {
	const struct runtime *ops;
	struct peek peek;
	struct runtime_process process;
	uint32_t count, done;
	struct jit_frame_key keys[FRAMES_PER_JOB];
	uint32_t name_counts[FRAMES_PER_JOB];
	struct jit_names names;
};

static void read_names(void *data)
{
	struct name_job *job = data;

	/* Half of the room is kept for the last frame's names. */
	for (; job->done < job->count && job->names.size < sizeof(job->names.text) / 2;
	     job->done++) {
		const struct jit_frame_key *key = &job->keys[job->done];
		struct jit_frame frame = { word__role(key->word), key->word & RUNTIME_VALUE_MASK,
					   key->detail & WORD_PAYLOAD_MASK };
		uint32_t before = job->names.count;

		job->ops->name_frame(&job->peek, &job->process, &frame, &job->names);
		job->name_counts[job->done] = job->names.count - before;
	}
}

static void remember_names(struct runtimes *runtimes, struct known_process *process,
			   const struct name_job *job)
{
	const char *name = job->names.text;
	uint32_t index = 0;

	for (uint32_t i = 0; i < job->done; i++) {
		struct word_span span = { process->words.count, job->name_counts[i] };
		bool is_interpreted = word__role(job->keys[i].word) == ROLE_INTERPRETED;

		for (uint32_t left = span.count; left; left--, index++, name += strlen(name) + 1) {
			struct frame_identity identity = {
				.name = name,
				.line = index < MAX_JIT_LINES ? job->names.lines[index] : 0,
				.file = job->process.file,
				.kind = is_interpreted ? FRAME_INTERPRETED : FRAME_JIT,
				.inlined = left > 1,
			};

			VEC_PUSH(&process->words, runtimes__intern(runtimes, identity));
		}

		uint64_t own = runtimes__copied_frame(runtimes, &job->keys[i]);
		bool is_new = false;

		/* Code that was read later counts only if it is still this function's. */
		if (own && (!span.count || process->words.items[process->words.count - 1] != own)) {
			process->words.count = span.first;
			VEC_PUSH(&process->words, own);
			span.count = 1;
		}
		if (span.count)
			*(struct word_span *)table__insert(&process->names, &job->keys[i],
							   &is_new) = span;
		runtimes->jit_name_count += is_new;
	}
}

void runtimes__forget_names(struct runtimes *runtimes, struct known_process *process)
{
	runtimes->jit_name_count -= process->names.count;
	table__done(&process->names);
	VEC_DONE(&process->words);
}

/* Whether a JIT's frame starts at that word of the stack. */
static bool key_at(const struct stack_words *stack, uint32_t index, struct jit_frame_key *ret_key)
{
	if (word__kind(stack->words[index]) != WORD_RUNTIME || index + 1 == stack->count)
		return false;
	*ret_key = (struct jit_frame_key){ stack->words[index], stack->words[index + 1] };
	return true;
}

/* Names some of the new frames from that word on. Returns the word to go on from. */
static uint32_t read_new_names(struct runtimes *runtimes, const struct runtime_thread *thread,
			       struct known_process *process, const struct stack_words *stack,
			       uint32_t index)
{
	struct name_job job = { .peek = { .tgid = thread->tgid, .tid = thread->tid } };
	uint32_t indexes[FRAMES_PER_JOB];

	for (; index < stack->count && job.count < FRAMES_PER_JOB; index++) {
		struct jit_frame_key *key = &job.keys[job.count];

		if (key_at(stack, index, key) && !table__find(&process->names, key) &&
		    (word__role(key->word) == ROLE_COMPILED ||
		     !runtimes__copied_frame(runtimes, key)))
			indexes[job.count++] = index;
	}
	if (!job.count)
		return index;
	job.process = process->description;
	job.ops = runtimes__by_number(runtimes, job.process.file)->ops;
	if (guard__call(thread->tgid, read_names, &job, sizeof(job)))
		return stack->count;
	remember_names(runtimes, process, &job);
	return job.done < job.count ? indexes[job.done] : index;
}

static void add_frames(struct runtimes *runtimes, const struct known_process *process,
		       const struct jit_frame_key *key, struct stack_words *out)
{
	const struct word_span *span = process ? table__find(&process->names, key) : NULL;
	const struct frame_identity lost = { .name = "[unknown]",
					     .file = word__runtime_file(key->word),
					     .kind = FRAME_JIT,
					     .unnamed = true };

	if (!span)
		stack_words__push(out, runtimes__copied_frame(runtimes, key)
					       ?: runtimes__intern(runtimes, lost));
	for (uint32_t i = 0; span && i < span->count; i++)
		stack_words__push(out, process->words.items[span->first + i]);
}

void runtimes__name_jit_frames(struct runtimes *runtimes, const struct runtime_thread *thread,
			       struct stack_words *stack)
{
	uint64_t words[MAX_STACK_WORDS];
	struct stack_words out = { .words = words };
	struct jit_frame_key key;
	uint32_t first = 0;

	while (first < stack->count && word__kind(stack->words[first]) != WORD_RUNTIME &&
	       word__kind(stack->words[first]) != WORD_DETAIL)
		first++;
	if (first == stack->count)
		return;
	if (runtimes->jit_name_count >= MAX_REMEMBERED) {
		TABLE_FOR_EACH(&runtimes->processes, index)
			runtimes__forget_names(runtimes, table__value(&runtimes->processes, index));
	}

	struct known_process *process = runtimes__open_process(runtimes, thread);

	while (process && process->description.kind != RUNTIME_NONE && first < stack->count)
		first = read_new_names(runtimes, thread, process, stack, first);
	for (uint32_t i = 0; i < stack->count; i++) {
		enum word_kind kind = word__kind(stack->words[i]);

		if (key_at(stack, i, &key))
			add_frames(runtimes, process, &key, &out);
		else if (kind != WORD_RUNTIME && kind != WORD_DETAIL)
			stack_words__push(&out, stack->words[i]);
	}
	memcpy(stack->words, words, out.count * sizeof(*words));
	stack->count = out.count;
	stack->truncated |= out.truncated;
}
