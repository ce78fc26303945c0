/* Names the frames that a walk in user space has stepped over: see stepped_frame.h. */
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/guard/guard.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/runtimes_internal.h"

#include "bpf/abi/runtime/naming_steps.h"

#define FRAMES_PER_JOB 32

struct naming_job {
	const struct runtime *ops;
	struct peek peek;
	struct runtime_process process;
	uint32_t count;
	struct stepped_words frames[FRAMES_PER_JOB];
	enum naming_step steps[FRAMES_PER_JOB];
	struct runtime_name names[FRAMES_PER_JOB];
};

static void copy_names(void *data)
{
	struct naming_job *job = data;

	for (uint32_t i = 0; i < job->count; i++)
		job->steps[i] = job->ops->copy_name(&job->peek, &job->process,
						    &job->frames[i].frame, &job->names[i]);
}

/* From the last frame to the first, so that the places of those to come stay as they are. */
static void replace_words(struct runtimes *runtimes, const struct naming_job *job,
			  struct stack_words *stack)
{
	for (uint32_t i = job->count; i--;) {
		const struct stepped_words *old = &job->frames[i];
		uint32_t size = job->steps[i] == NAMING_DONE ? 2 : 0;
		uint32_t rest = stack->count - old->end;
		uint64_t *words = stack->words + old->first;

		if (job->steps[i] == NAMING_NATIVE || old->first + size + rest > MAX_STACK_WORDS)
			continue;
		memmove(words + size, stack->words + old->end, rest * sizeof(*words));
		stack->count = old->first + size + rest;
		if (!size)
			continue;
		words[0] = stepped_frame__word(&old->frame, job->process.file);
		words[1] = word__of_detail(runtimes__keep_name(runtimes, &job->peek,
							       stepped_frame__role(&old->frame),
							       job->process.file, &job->names[i]));
	}
}

void runtimes__name_stepped(struct runtimes *runtimes, const struct runtime_thread *thread,
			    const struct stepped_words *frames, size_t count,
			    struct stack_words *stack)
{
	const struct known_process *known = count ? runtimes__open_process(runtimes, thread) : NULL;

	if (!known || !(NAMING_RUNTIMES >> known->description.kind & 1))
		return;

	struct naming_job job = {
		.ops = runtimes__by_number(runtimes, known->description.file)->ops,
		.peek = { .tgid = thread->tgid, .tid = thread->tid },
		.process = known->description
	};

	while (count) {
		job.count = MIN(count, FRAMES_PER_JOB);
		count -= job.count;
		memcpy(job.frames, frames + count, job.count * sizeof(*frames));
		if (guard__call(thread->tgid, copy_names, &job, sizeof(job)))
			return;
		replace_words(runtimes, &job, stack);
	}
}

uint64_t runtimes__copied_frame(const struct runtimes *runtimes, const struct jit_frame_key *key)
{
	const struct known_runtime *runtime =
		runtimes__by_number(runtimes, word__runtime_file(key->word));
	uint64_t id =
		word__of_runtime(word__role(key->word), word__runtime_file(key->word), key->detail);
	const struct copied_name *copied = table__find(&runtimes->copied_names, &id);

	return copied && runtime && runtime->ops->copy_name ? copied->word : 0;
}
