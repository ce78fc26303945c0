#include "libtrace/stacks/walk.h"

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct walk_source *source = memory;

	return source->read(source, address, word, sizeof(*word));
}

#include "bpf/abi/unwind_step.h"

void walk__finish(struct code_maps *maps, const struct stack_config *config,
		  struct walk_source *source, struct unwind_state *state, struct raw_stack *stack)
{
	enum unwind_result result = UNWIND_MORE;

	for (uint32_t depth = stack->count / (config->addresses ? 2 : 1);
	     depth < config->max_depth && result == UNWIND_MORE; depth++) {
		uint64_t address = unwind_state__code_address(state);
		const struct code_mapping *mapping = source->find(source, address);

		if (!mapping)
			break;

		uint64_t word = word__of_frame(mapping, address, state->after_call);
		struct unwind_rule rule = code_maps__rule(maps, word);

		if (config->addresses)
			raw_stack__push(stack, word__of_address(state->pc));
		raw_stack__push(stack, word);
		if (config->frame_pointers_only && rule.kind != UNWIND_KIND_ROOT)
			rule.kind = UNWIND_KIND_FRAME_POINTER;
		result = unwind_step(state, &rule, source);
	}
	stack->flags = result == UNWIND_ROOT ? 0 : STACK_IS_TRUNCATED;
}
