/* Steps over the frames of a JIT whose process user space has described. Part of unwinder.bpf.h. */
#pragma once

#include "bpf/abi/runtime/jit_steps.h"

DEFINE_MAP(runtime_processes, BPF_MAP_TYPE_HASH, struct runtime_process_key, struct runtime_process,
	   MAX_RUNTIME_PROCESSES, 0);

static __always_inline struct runtime_process *jit_process(struct walker *walker)
{
	return walker ? bpf_map_lookup_elem(&runtime_processes, &walker->jit.process) : NULL;
}

__noinline u64 jit_find_code(u32 slot)
{
	struct walker *walker = walker_at(slot);
	struct runtime_process *process = jit_process(walker);

	return process ? jit__find_code(process, &walker->progress.state, NULL) : 0;
}

__noinline int jit_locate(u32 slot, u64 code)
{
	struct walker *walker = walker_at(slot);
	struct runtime_process *process = jit_process(walker);

	if (process)
		jit__locate(process, &walker->progress.state, code, &walker->jit.site, NULL);
	return 0;
}

__noinline int jit_step(u32 slot)
{
	struct walker *walker = walker_at(slot);
	struct runtime_process *process = jit_process(walker);

	return process ? (int)jit__step(process, &walker->progress.state, &walker->jit.site, NULL)
		       : UNWIND_STUCK;
}

__noinline int jit_add_frame(u32 slot)
{
	struct walker *walker = walker_at(slot);
	struct runtime_process *process = jit_process(walker);

	if (!process || walker->stack.count > MAX_STACK_WORDS - 2 ||
	    !jit__identify(process, &walker->jit.site.frame, NULL))
		return false;

	struct jit_frame *frame = &walker->jit.site.frame;

	if (frame->role) {
		walker->jit.has_frames = true;
		walker_push(walker, word__of_runtime(frame->role, process->file, frame->address));
		walker_push(walker, word__of_detail(frame->detail));
	}
	return true;
}

/* For a frame in anonymous code. User space looks into each process that has any, once. */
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
	if (!jit__owns(process, unwind_state__code_address(&walker->progress.state)))
		return WALK_NOT_JIT;
	jit_locate(slot, jit_find_code(slot));

	int result = jit_step(slot);

	return jit_add_frame(slot) ? result : WALK_STUCK;
}
