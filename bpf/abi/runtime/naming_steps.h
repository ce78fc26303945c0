/* Notes what a frame holds as the unwinder steps over it. Include unwind_step.h first. */
#pragma once

#include "bpf/abi/runtime/runtime.h"

/* Comes before the unwinder's step. */
ABI_INLINE void stepped_frame__enter(struct stepped_frame *frame, const struct unwind_state *state,
				     bool is_anonymous, void *memory)
{
	*frame = (struct stepped_frame){ .address = unwind_state__code_address(state),
					 .sp = state->sp,
					 .is_anonymous = is_anonymous,
					 .is_innermost = state->is_innermost };
	if (!unwind__load(&state->fp, memory, &frame->fp))
		frame->fp = 0;
}

/*
 * Some code makes no frame, and a function has none at its very start and end. The frame pointer is
 * then a caller's, so it counts only for the step that has passed it.
 */
ABI_INLINE void stepped_frame__leave(struct stepped_frame *frame, const struct unwind_state *caller,
				     void *memory)
{
	if (caller->sp != frame->fp + 16)
		return;
	for (__u64 i = 0; i < STEPPED_SLOTS && frame->fp - 8 * (i + 1) >= frame->sp; i++) {
		if (!unwind_read(memory, frame->fp - 8 * (i + 1), &frame->slots[i]))
			frame->slots[i] = 0;
		frame->slot_count = i + 1;
	}
}

ABI_INLINE enum runtime_role stepped_frame__role(const struct stepped_frame *frame)
{
	return frame->is_anonymous ? ROLE_COMPILED : ROLE_INTERPRETED;
}

ABI_INLINE __u64 stepped_frame__word(const struct stepped_frame *frame, __u32 file)
{
	return word__of_runtime(stepped_frame__role(frame), file,
				frame->is_anonymous ? frame->address : 0);
}
