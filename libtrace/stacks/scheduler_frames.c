#include "libtrace/stacks/scheduler_frames.h"

#include <string.h>

/* The longest way from a call to the last one. A length of 0 means that there is none. */
struct chain {
	size_t length, next;
	bool next_is_unbroken;
};

static void consider(struct chain *best, const struct chain *rest, size_t next, bool unbroken)
{
	if (rest->length && rest->length >= best->length)
		*best = (struct chain){ rest->length + 1, next, unbroken };
}

/*
 * A real return address follows a call to the function that holds the one before it. A tail call,
 * or a call through a pointer, breaks that chain; one break is allowed if nothing else will do.
 */
void scheduler_frames__add(struct kernel_symbols *symbols, const struct swept_call *calls,
			   size_t count, uint64_t first_frame, struct raw_stack *stack)
{
	struct chain unbroken[SWEEP_MAX_CALLS] = {}, broken[SWEEP_MAX_CALLS] = {};
	size_t last = 0;

	while (last < count && calls[last].return_address != first_frame)
		last++;
	if (last == count)
		return;
	count = last + 1;

	size_t leaf = count;

	unbroken[count - 1].length = 1;
	for (size_t i = count - 1; i-- > 0;) {
		struct frame frame;

		kernel_symbols__resolve(symbols, calls[i].return_address - 1, &frame);
		if (frame.unnamed)
			continue;
		if (strcmp(frame.name, "__schedule") == 0)
			leaf = i;
		for (size_t next = i + 1; next < count; next++) {
			bool linked =
				calls[next].target == calls[i].return_address - 1 - frame.offset;

			consider(linked ? &unbroken[i] : &broken[i], &unbroken[next], next, true);
			if (linked)
				consider(&broken[i], &broken[next], next, false);
		}
	}

	bool is_unbroken = leaf < count && unbroken[leaf].length;

	for (size_t i = leaf; i < count - 1;) {
		const struct chain *chain = is_unbroken ? &unbroken[i] : &broken[i];

		raw_stack__push(stack, calls[i].return_address);
		is_unbroken = chain->next_is_unbroken;
		i = chain->next;
	}
}
