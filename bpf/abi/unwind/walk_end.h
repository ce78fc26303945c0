/* Why a walk ended, in BPF or in user space. */
#pragma once

enum walk_end {
	WALK_MORE, /* it can go on; as an end, it was too deep */
	WALK_ROOT,
	WALK_STUCK, /* the rule led nowhere */
	WALK_NO_MAPPING,
	WALK_NO_RULE,	 /* and the frame pointer did not help */
	WALK_UNREADABLE, /* in a copy of a stack, the word was not copied */
	WALK_JIT_STUCK,
	WALK_FULL, /* the stack has no room for more words */
	WALK_MISS, /* user space has yet to publish what this code needs */
	/* An interpreter's chain is a walk of its own, after the native one. */
	WALK_CHAIN_WHOLE,
	WALK_CHAIN_CUT,
	WALK_ENDS,
	WALK_NOT_JIT = WALK_ENDS, /* no end: the frame is left to its rule */
};
