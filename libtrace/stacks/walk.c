#include "libtrace/stacks/walk.h"

#include "libtrace/base/vec.h"

struct stepped_list {
	struct stepped_words *items;
	size_t count, capacity;
};

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct walk_source *source = memory;
	bool is_read = source->read(source, address, word, sizeof(*word));

	source->read_failed |= !is_read;
	return is_read;
}

#include "bpf/abi/unwind/unwind_step.h"

#include "bpf/abi/unwind/unwind_edge.h"
#include "bpf/abi/runtime/naming_steps.h"

static bool read_stack(void *context, uint64_t address, void *out, size_t size)
{
	struct walk_source *source = context;

	return source->read(source, address, out, size);
}

static enum walk_end walk_jit(struct code_maps *maps, struct walk_source *source,
			      struct unwind_state *state, struct raw_stack *stack)
{
	struct jit_walk walk = { &source->thread, state, read_stack, source };
	struct stack_words words = raw_stack__lend(stack);

	unwind_state__settle(state, source);

	enum walk_end result = runtimes__walk_jit(code_maps__runtimes(maps), &walk, &words);

	raw_stack__take_back(stack, &words);
	return result;
}

static void look_for_shim(struct walk_source *source, struct unwind_state *state,
			  const struct raw_stack *stack)
{
	uint64_t next;

	if (stack->count && edge__may_be_shim(stack->words[stack->count - 1]) &&
	    source->read_code(source, state->pc, &next, sizeof(next)))
		state->edge = edge__of_caller(next);
}

static uint32_t count_frames(const struct raw_stack *stack)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < stack->count; i++)
		count += word__kind(stack->words[i]) != WORD_ADDRESS &&
			 word__kind(stack->words[i]) != WORD_DETAIL;
	return count;
}

/* Adds the frame that the walk stands in, or a run of a JIT's, and steps to the caller. */
static enum walk_end walk_frame(struct code_maps *maps, const struct stack_config *config,
				struct walk_source *source, struct unwind_state *state,
				struct raw_stack *stack, struct stepped_list *stepped)
{
	uint64_t address = unwind_state__code_address(state);
	struct code_mapping *mapping = source->find(source, address);

	if (!mapping)
		return WALK_NO_MAPPING;
	/* To go on would describe the process to BPF, which would then not ask again. */
	if (mapping->module == MODULE_ANONYMOUS &&
	    !code_maps__restore(maps, &source->thread, mapping))
		return WALK_NO_RULE;
	/* BPF may have taken moved text for a JIT's, and a C function there for a shim. */
	if (mapping->module != MODULE_ANONYMOUS)
		state->edge = UNWIND_EDGE_NONE;

	uint64_t word = word__of_frame(mapping, address, state->after_call);
	bool may_be_jit = !config->frame_pointers_only &&
			  runtimes__may_be_jit(code_maps__runtimes(maps), word);

	if (may_be_jit) {
		enum walk_end end = walk_jit(maps, source, state, stack);

		if (end != WALK_NOT_JIT) {
			state->edge = UNWIND_EDGE_NONE;
			return end;
		}
		if (mapping->module == MODULE_ANONYMOUS && !state->is_innermost)
			look_for_shim(source, state, stack);
	}

	struct unwind_rule rule = code_maps__rule(maps, word);
	struct stepped_words step = { .first = stack->count };

	if (may_be_jit)
		stepped_frame__enter(&step.frame, state, mapping->module == MODULE_ANONYMOUS,
				     source);
	if (config->addresses)
		raw_stack__push(stack, word__of_address(state->pc));
	raw_stack__push(stack, word);
	if (config->frame_pointers_only && rule.kind != UNWIND_KIND_ROOT)
		rule.kind = UNWIND_KIND_FRAME_POINTER;
	source->read_failed = false;

	enum unwind_result result = unwind_step(state, &rule, source);

	if (may_be_jit && result == UNWIND_MORE) {
		stepped_frame__leave(&step.frame, state, source);
		step.end = stack->count;
		VEC_PUSH(stepped, step);
	}
	return unwind__end(result, &rule, source->read_failed);
}

void walk__finish(struct code_maps *maps, const struct stack_config *config,
		  struct walk_source *source, struct unwind_state *state, struct raw_stack *stack)
{
	OWNED_VEC struct stepped_list stepped = {};
	enum walk_end end = WALK_MORE;

	for (uint32_t depth = count_frames(stack); depth < config->max_depth && end == WALK_MORE;
	     depth++)
		end = walk_frame(maps, config, source, state, stack, &stepped);

	struct stack_words words = raw_stack__lend(stack);

	runtimes__name_stepped(code_maps__runtimes(maps), &source->thread, stepped.items,
			       stepped.count, &words);
	raw_stack__take_back(stack, &words);
	if (end == WALK_ROOT && stack->count >= MAX_STACK_WORDS)
		end = WALK_FULL;
	code_maps__count_walk(maps, end);
	stack->flags = end == WALK_ROOT ? 0 : STACK_IS_TRUNCATED;
}
