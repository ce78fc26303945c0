#include "libtrace/stacks/walk.h"

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct walk_source *source = memory;

	return source->read(source, address, word, sizeof(*word));
}

#include "bpf/abi/unwind/unwind_step.h"

static bool read_stack(void *context, uint64_t address, void *out, size_t size)
{
	struct walk_source *source = context;

	return source->read(source, address, out, size);
}

static enum jit_result walk_jit(struct code_maps *maps, struct walk_source *source,
				struct unwind_state *state, struct raw_stack *stack)
{
	struct jit_walk walk = { &source->thread, state, read_stack, source };
	struct stack_words words = raw_stack__lend(stack);

	unwind_state__settle(state, source);

	enum jit_result result = runtimes__walk_jit(code_maps__runtimes(maps), &walk, &words);

	raw_stack__take_back(stack, &words);
	return result;
}

static uint32_t count_frames(const struct raw_stack *stack)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < stack->count; i++)
		count += word__kind(stack->words[i]) != WORD_ADDRESS &&
			 word__kind(stack->words[i]) != WORD_DETAIL;
	return count;
}

void walk__finish(struct code_maps *maps, const struct stack_config *config,
		  struct walk_source *source, struct unwind_state *state, struct raw_stack *stack)
{
	enum unwind_result result = UNWIND_MORE;

	for (uint32_t depth = count_frames(stack);
	     depth < config->max_depth && result == UNWIND_MORE; depth++) {
		uint64_t address = unwind_state__code_address(state);
		const struct code_mapping *mapping = source->find(source, address);

		if (!mapping)
			break;
		if (mapping->module == MODULE_ANONYMOUS && !config->frame_pointers_only) {
			enum jit_result jit = walk_jit(maps, source, state, stack);

			if (jit == JIT_STUCK)
				break;
			if (jit == JIT_STEPPED)
				continue;
		}

		uint64_t word = word__of_frame(mapping, address, state->after_call);
		struct unwind_rule rule = code_maps__rule(maps, word);

		if (config->addresses)
			raw_stack__push(stack, word__of_address(state->pc));
		raw_stack__push(stack, word);
		if (config->frame_pointers_only && rule.kind != UNWIND_KIND_ROOT)
			rule.kind = UNWIND_KIND_FRAME_POINTER;
		result = unwind_step(state, &rule, source);
	}
	stack->flags =
		result == UNWIND_ROOT && stack->count < MAX_STACK_WORDS ? 0 : STACK_IS_TRUNCATED;
}
