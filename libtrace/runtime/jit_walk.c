/* Finds out which processes have a JIT, and steps over its frames in user space. */
#include "libtrace/base/macros.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/runtimes_internal.h"
#include "libtrace/guard/guard.h"
#include "libtrace/guard/remote.h"

#define STACK_BLOCK_BYTES 1024
/* A job stops half-way through its copy, so that the last frame that it steps over fits. */
#define STACK_COPY_BYTES (32 * STACK_BLOCK_BYTES)
#define FRAMES_PER_JOB 128

struct inspect_job {
	const struct runtime *ops;
	struct peek peek;
	struct runtime_build build;
	uint64_t globals;
	struct runtime_process process;
	int err;
	char reason[RUNTIME_TEXT_BYTES];
};

static void inspect(void *data)
{
	struct inspect_job *job = data;

	job->err = job->ops->open_process(&job->peek, &job->build, job->globals, &job->process,
					  job->reason);
}

static int inspect_runtime(struct runtimes *runtimes, struct known_runtime *runtime,
			   const struct runtime_thread *thread, uint64_t globals,
			   struct runtime_process *process)
{
	struct inspect_job job = { .ops = runtime->ops,
				   .peek = { .tgid = thread->tgid, .tid = thread->tid },
				   .build = runtime->build,
				   .globals = globals };
	int err = guard__call(thread->tgid, inspect, &job, sizeof(job));

	err = err ?: job.peek.err ?: job.err;
	known_runtime__note_error(runtime, err);
	if (job.reason[0])
		runtime->failure = pool__string(&runtimes->frames.strings, job.reason);
	if (err)
		return err;
	runtime->has_worked = true;
	*process = job.process;
	process->kind = job.build.file.kind;
	process->file = job.build.file.number;
	process->chain_globals = job.build.file.has_chain ? globals : 0;
	process->chain_module = runtime->module_number;
	return 0;
}

/* Leaves the process as RUNTIME_NONE unless it has a JIT that can be read. */
static int find_jit(struct runtimes *runtimes, const struct runtime_thread *thread,
		    struct runtime_process *process)
{
	struct remote remote = { .tid = thread->tid };
	OWNED_PROCMAPS maps = {};

	if (!thread->tid)
		return 0;
	if (!remote__read_maps(&remote, &maps) || !maps.mappings.count) {
		runtimes->refusal = remote.err ?: runtimes->refusal;
		/* The thread may have just exited, and another of the process will do. */
		return remote.err ?: -EAGAIN;
	}
	VEC_FOR_EACH(&maps.mappings, map) {
		struct known_runtime *runtime = runtimes__in_mapping(runtimes, thread, map);
		uint64_t globals = runtime && runtime->ops->open_process
					   ? runtime_file__globals(&runtime->build.file, map->start,
								   map->end, map->offset)
					   : 0;
		int err = globals ? inspect_runtime(runtimes, runtime, thread, globals, process)
				  : -ENOENT;

		if (err != -ENOENT)
			return err;
	}
	return 0;
}

void runtimes__release_process(struct runtimes *runtimes, size_t index)
{
	struct runtime_process_key key =
		*(const struct runtime_process_key *)table__key(&runtimes->processes, index);

	runtimes->publisher.process(runtimes->publisher.context, &key, NULL);
	runtimes__forget_names(runtimes, table__value(&runtimes->processes, index));
	table__remove(&runtimes->processes, &key);
}

struct known_process *runtimes__open_process(struct runtimes *runtimes,
					     const struct runtime_thread *thread)
{
	struct runtime_process_key key = { thread->tgid, thread->address_space };
	struct known_process *known = table__find(&runtimes->processes, &key);
	struct runtime_process process = {};

	if (known) {
		known->is_in_use = true;
		return known;
	}
	if (find_jit(runtimes, thread, &process) == -EAGAIN)
		return NULL;
	/* Those that still run come back with their next walk. */
	if (runtimes->processes.count == MAX_RUNTIME_PROCESSES) {
		while (runtimes->processes.count)
			runtimes__release_process(runtimes, runtimes->processes.count - 1);
	}
	known = table__insert(&runtimes->processes, &key, NULL);
	known->description = process;
	known->is_in_use = true;
	known->names = TABLE_OF(struct jit_frame_key, struct word_span);
	runtimes->publisher.process(runtimes->publisher.context, &key, &process);
	return known;
}

struct step_job {
	struct job_memory memory;
	struct runtime_process process;
	struct unwind_state state;
	enum unwind_result result;
	uint32_t count;
	struct jit_frame frames[FRAMES_PER_JOB];
	char stack[STACK_COPY_BYTES];
};

static void step_some_frames(void *data)
{
	struct step_job *job = data;
	struct job_memory *memory = &job->memory;

	memory->stack = job->stack;
	do {
		struct jit_frame *frame = &job->frames[job->count];

		memory->read_failed = false;
		job->result = jit__step(&job->process, &job->state, frame, memory);
		/* A step with no frame leads back into the runtime's file. */
		if (!frame->role)
			return;
		job->count++;
	} while (job->result == UNWIND_MORE && job->count < FRAMES_PER_JOB &&
		 job->state.sp - memory->stack_start < STACK_COPY_BYTES / 2 &&
		 jit__owns(&job->process, unwind_state__code_address(&job->state)));
}

static void copy_stack(struct step_job *job, const struct jit_walk *walk)
{
	struct job_memory *memory = &job->memory;

	memory->stack_start = job->state.sp & ~(uint64_t)(STACK_BLOCK_BYTES - 1);
	while (memory->stack_size < STACK_COPY_BYTES &&
	       walk->read_stack(walk->context, memory->stack_start + memory->stack_size,
				job->stack + memory->stack_size, STACK_BLOCK_BYTES))
		memory->stack_size += STACK_BLOCK_BYTES;
}

enum walk_end runtimes__walk_jit(struct runtimes *runtimes, const struct jit_walk *walk,
				 struct stack_words *stack)
{
	const struct known_process *known = runtimes__open_process(runtimes, walk->thread);
	const struct runtime_process *process = known ? &known->description : NULL;

	if (!process || !jit__owns(process, unwind_state__code_address(walk->state)))
		return WALK_NOT_JIT;

	struct step_job job = {
		.memory.peek = { .tgid = walk->thread->tgid, .tid = walk->thread->tid },
		.process = *process,
		.state = *walk->state,
	};

	copy_stack(&job, walk);
	if (guard__call(walk->thread->tgid, step_some_frames, &job, sizeof(job)))
		return WALK_UNREADABLE;
	for (uint32_t i = 0; i < job.count; i++) {
		const struct jit_frame *frame = &job.frames[i];

		if (stack->count > MAX_STACK_WORDS - 2)
			return WALK_FULL;
		stack_words__push(stack,
				  word__of_runtime(frame->role, process->file, frame->address));
		stack_words__push(stack, word__of_detail(frame->detail));
	}
	*walk->state = job.state;
	return jit__end(job.result, job.memory.read_failed);
}
