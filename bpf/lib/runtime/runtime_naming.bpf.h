/* Puts a runtime's name in place of a frame that the unwinder has stepped: see stepped_frame.h. */
#pragma once

#include "bpf/lib/runtime/runtime_jit.bpf.h"
#include "bpf/lib/runtime/runtime_name.bpf.h"

#include "bpf/abi/runtime/naming_steps.h"
#include "bpf/abi/runtime/v8_step.h"

#define NAMING_IS_LOADED (stack_config.runtimes & NAMING_RUNTIMES)

#define DEFINE_NAMING(runtime)                                                                     \
	__noinline int runtime##_begin_name(u32 slot)                                              \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
		struct runtime_process *process = jit_process(walker);                             \
                                                                                                   \
		if (!process)                                                                      \
			return NAMING_NATIVE;                                                      \
		return (int)runtime##__begin_name(&process->runtime, &walker->naming.frame,        \
						  &walker->naming.runtime,                         \
						  &walker->chain.message.name, NULL);              \
	}                                                                                          \
	__noinline int runtime##_copy_more(u32 slot)                                               \
	{                                                                                          \
		struct walker *walker = WALKER_IF(RUNTIME_IS_LOADED(runtime), slot);               \
                                                                                                   \
		if (!walker)                                                                       \
			return NAMING_NATIVE;                                                      \
		return (int)runtime##__copy_more(&walker->naming.runtime,                          \
						 &walker->chain.message.name, NULL);               \
	}
EACH_NAMING_RUNTIME(DEFINE_NAMING)

static __always_inline int naming_copy(u32 slot, u32 kind)
{
#define COPY(runtime)                                                                              \
	if (RUNTIME_IS_LOADED(runtime) && kind == RUNTIME_KIND(runtime)) {                         \
		int step = runtime##_begin_name(slot);                                             \
                                                                                                   \
		for (int i = 0; i < MAX_NAMING_STEPS && step == NAMING_MORE; i++)                  \
			step = runtime##_copy_more(slot);                                          \
		return step;                                                                       \
	}
	EACH_NAMING_RUNTIME(COPY)
#undef COPY
	return NAMING_NATIVE;
}

/* Comes before a frame's words are added. Returns whether its process has such a runtime. */
__noinline int naming_enter(u32 slot, u32 is_anonymous)
{
	struct walker *walker = WALKER_IF(NAMING_IS_LOADED, slot);
	struct runtime_process *process = jit_process(walker);

	if (!process || !(NAMING_RUNTIMES >> process->kind & 1) ||
	    walker->stack.count > MAX_STACK_WORDS - 2)
		return false;
	stepped_frame__enter(&walker->naming.frame, &walker->progress.state, is_anonymous, NULL);
	walker->naming.first_word = walker->stack.count;
	return true;
}

__noinline int naming_leave(u32 slot)
{
	struct walker *walker = WALKER_IF(NAMING_IS_LOADED, slot);
	struct runtime_process *process = jit_process(walker);

	if (!process)
		return 0;

	struct stepped_frame *frame = &walker->naming.frame;

	stepped_frame__leave(frame, &walker->progress.state, NULL);

	int step = naming_copy(slot, process->kind);
	u64 id = step == NAMING_DONE ? name_send(slot, stepped_frame__role(frame), process->file)
				     : 0;

	if (step != NAMING_HIDDEN && !id)
		return 0;
	/* The words that go are still in the hash, which must tell that they went. */
	walker->stack.count = walker->naming.first_word;
	walker->hash = hash_word(walker->hash, step);
	if (id) {
		walker->jit.has_frames |= frame->is_anonymous;
		walker_push(walker, stepped_frame__word(frame, process->file));
		walker_push(walker, word__of_detail(id));
	}
	return 0;
}
