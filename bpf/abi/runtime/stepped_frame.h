/*
 * Some runtimes leave their frames to the unwinder, and only name them. For BPF each defines
 *
 *	NAME__begin_name()	for a frame that the unwinder has just stepped over
 *	NAME__copy_more()	called until the name is whole
 *
 * The name is copied at once, since a collector may move it. In a stack the frame then takes two
 * words, as a JIT's does: the address of its compiled code or 0, and as the detail its name's id.
 */
#pragma once

#include "bpf/abi/types.h"

#define MAX_NAMING_STEPS 64
#define STEPPED_SLOTS 4

enum naming_step {
	NAMING_NATIVE, /* the frame keeps the name of its code */
	NAMING_HIDDEN, /* it is left out, and its time goes to its caller */
	NAMING_MORE,
	NAMING_DONE,
};

struct stepped_frame {
	__u64 address, sp, fp;
	__u64 slots[STEPPED_SLOTS]; /* from the frame pointer down; 0 if unreadable */
	__u8 slot_count;	    /* of those that are this frame's own. The rest are 0 */
	__u8 is_anonymous, is_innermost;
};
