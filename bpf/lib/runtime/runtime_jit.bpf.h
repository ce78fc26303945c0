/* Steps over the frames of a JIT whose process user space has described. */
#pragma once

#include "bpf/lib/unwind/walk.bpf.h"

#include "bpf/abi/runtime/jit_steps.h"

DEFINE_MAP(runtime_processes, BPF_MAP_TYPE_HASH, struct runtime_process_key, struct runtime_process,
	   MAX_RUNTIME_PROCESSES, 0);

static __always_inline struct runtime_process *jit_process(struct walker *walker)
{
	return walker ? bpf_map_lookup_elem(&runtime_processes, &walker->jit.process) : NULL;
}

/* Each part of each runtime's step is a global function, so that the verifier checks it alone. */
#define DEFINE_JIT(runtime)                                                                        \
	__noinline u64 runtime##_find_code(u32 slot)                                               \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
		struct runtime_process *process = jit_process(walker);                             \
                                                                                                   \
		return process ? runtime##__find_code(&process->runtime, &walker->progress.state,  \
						      WALK_READER(walker))                         \
			       : 0;                                                                \
	}                                                                                          \
	__noinline int runtime##_locate(u32 slot, u64 code)                                        \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
		struct runtime_process *process = jit_process(walker);                             \
                                                                                                   \
		/* If it went unused, the compiler would not pass it, and the verifier objects. */ \
		OPAQUE(code);                                                                      \
		if (process)                                                                       \
			runtime##__locate(&process->runtime, &walker->progress.state, code,        \
					  &walker->jit.site, WALK_READER(walker));                 \
		return 0;                                                                          \
	}                                                                                          \
	__noinline int runtime##_unwind(u32 slot)                                                  \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
		struct runtime_process *process = jit_process(walker);                             \
                                                                                                   \
		if (!process)                                                                      \
			return UNWIND_STUCK;                                                       \
		return (int)runtime##__unwind(&process->runtime, &walker->progress.state,          \
					      &walker->jit.site, WALK_READER(walker));             \
	}                                                                                          \
	__noinline int runtime##_identify(u32 slot)                                                \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
		struct runtime_process *process = jit_process(walker);                             \
                                                                                                   \
		return process && runtime##__identify(&process->runtime, &walker->jit.site.frame,  \
						      WALK_READER(walker));                        \
	}
EACH_JIT_RUNTIME(DEFINE_JIT)

/* jit__step(), by way of those. */
static __always_inline int jit_step(u32 slot, struct walker *walker, u32 kind)
{
	walker->read_failed = false;
	walker->jit.site = (struct jit_site){};
#define STEP(runtime)                                                                              \
	if (RUNTIME_IS_LOADED(runtime) && kind == RUNTIME_KIND(runtime)) {                         \
		runtime##_locate(slot, runtime##_find_code(slot));                                 \
                                                                                                   \
		int result = runtime##_unwind(slot);                                               \
                                                                                                   \
		if (runtime##_identify(slot))                                                      \
			return result;                                                             \
	}
	EACH_JIT_RUNTIME(STEP)
#undef STEP
	walker->jit.site.frame.role = 0;
	return UNWIND_STUCK;
}

/* For code that may be a JIT's. User space looks into each process that has any, once. */
__noinline int walk_jit_frame(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return WALK_STUCK;
	if (!walker->jit.process.address_space)
		walker->jit.process =
			(struct runtime_process_key){ walker->stack.tgid,
						      task_address_space(current_task_untyped()) };

	struct runtime_process *process = jit_process(walker);

	if (!process)
		return WALK_MISS;
	if (process->kind == RUNTIME_NONE)
		return WALK_NOT_JIT;
	if (process->chain_globals && !walker->chain.met.globals)
		walker->chain.met = (struct interpreter){ process->chain_globals,
							  { .module = process->chain_module } };
	/* A runtime that came after the loading: user space has its steps. */
	if (!stack_config.runtimes || !(stack_config.runtimes >> process->kind & 1))
		return WALK_MISS;
	if (!jit__owns(process, unwind_state__code_address(&walker->progress.state)))
		return WALK_NOT_JIT;
	if (walker->stack.count > MAX_STACK_WORDS - 2)
		return WALK_FULL;

	int result = jit_step(slot, walker, process->kind);
	struct jit_frame *frame = &walker->jit.site.frame;

	if (frame->role) {
		walker->jit.has_frames = true;
		walker_push(walker, word__of_runtime(frame->role, process->file, frame->address));
		walker_push(walker, word__of_detail(frame->detail));
	}
	return (int)jit__end(result, walker->read_failed);
}
