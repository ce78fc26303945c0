/* Walks the running task's user stack by the rows that user space has published. */
#pragma once

#include "bpf/lib/runtime/runtime_chain.bpf.h"
#include "bpf/lib/runtime/runtime_jit.bpf.h"
#include "bpf/lib/runtime/runtime_naming.bpf.h"
#include "bpf/lib/unwind/user_regs.bpf.h"

#include "bpf/abi/unwind/moved_text.h"
#include "bpf/abi/unwind/unwind_edge.h"

/* User space sizes the first three. */
DEFINE_MAP(unwind_files, BPF_MAP_TYPE_HASH, struct file_key, u32, 1, 0);
DEFINE_MAP(unwind_chunks, BPF_MAP_TYPE_HASH, struct chunk_key, struct chunk_rows, 1, 0);
DEFINE_MAP(unwind_rows, BPF_MAP_TYPE_ARRAY, u32, struct row_page, 1, 0);
DEFINE_MAP(unwind_rules, BPF_MAP_TYPE_ARRAY, u32, struct unwind_rule, MAX_RULES, 0);
DEFINE_MAP(moved_texts, BPF_MAP_TYPE_HASH, struct moved_text_key, struct moved_text,
	   MAX_MOVED_TEXTS, 0);

#define FRAME_POINTER_RULE 0

/* For the file that walker->mapping.file describes. */
static __always_inline u32 module_of_file(struct walker *walker, struct code_mapping *mapping,
					  struct mapped_runtime *runtime)
{
	u32 *module = bpf_map_lookup_elem(&unwind_files, &walker->mapping.file);

	mapping->module = module ? *module : MODULE_UNKNOWN;
	runtime_notice(walker, mapping, runtime);
	return mapping->module;
}

static __always_inline u32 module_of_mapping(struct walker *walker, struct vm_area_struct *vma,
					     struct code_mapping *mapping,
					     struct mapped_runtime *runtime)
{
	struct mm_struct *mm = walker->mm;

	walker->file = BPF_CORE_READ(vma, vm_file);
	mapping->offset = 0;
	if (!walker->file)
		return mapping->start == (u64)BPF_CORE_READ(mm, context.vdso) ? MODULE_VDSO
									      : MODULE_ANONYMOUS;
	mapping->offset = BPF_CORE_READ(vma, vm_pgoff) << stack_config.page_shift;
	file_identify(walker->file, &walker->mapping.file);
	return module_of_file(walker, mapping, runtime);
}

/* The last walk's mappings hold if the kernel counts changes to the address space and saw none. */
static __always_inline void mappings_revalidate(struct walker *walker, struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	u64 version = 0, generation = stack_control.code_generation;

	if (bpf_core_field_exists(mm->mm_lock_seq) ||
	    bpf_core_field_exists(((struct mm_struct___seqcount *)mm)->mm_lock_seq)) {
		u32 changes = bpf_core_field_exists(mm->mm_lock_seq)
				      ? BPF_CORE_READ(mm, mm_lock_seq)
				      : BPF_CORE_READ((struct mm_struct___seqcount *)mm,
						      mm_lock_seq.sequence);

		/* An mm_struct's memory is reused, by another process or after two execs. */
		version = BPF_CORE_READ(task, self_exec_id) << 32 | changes;
		version = hash_word(hash_word(0, version),
				    BPF_CORE_READ(task, group_leader, start_time));
	}
	if (!version || version != walker->mm_version || mm != walker->mm ||
	    generation != walker->code_generation)
		walker->mapping_count = 0;
	walker->code_generation = generation;
	walker->mm = mm;
	walker->mm_version = version;
}

/* A mapping starts with its key. */
static __always_inline struct moved_text *moved_text_of(struct code_mapping *mapping)
{
	return mapping->module == MODULE_ANONYMOUS ? bpf_map_lookup_elem(&moved_texts, mapping)
						   : NULL;
}

/*
 * Apart from the search, which leads to the deepest use of the BPF stack. Returns 0, or the anchor
 * if this may be moved text.
 */
__noinline u64 mapping_identify(u32 slot, u32 index, u64 vma)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct code_mapping *mapping = &walker->mappings[index % CACHED_MAPPINGS];

	mapping->module = module_of_mapping(walker, (void *)vma, mapping,
					    &walker->runtimes[index % CACHED_MAPPINGS]);

	struct moved_text *moved = moved_text_of(mapping);

	return moved ? moved->anchor : 0;
}

/* Gives moved text its file, if that is the one at the anchor. */
__noinline int mapping_restore(u32 slot, u32 index, u64 anchor_vma)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct vm_area_struct *vma = (void *)anchor_vma;
	struct code_mapping *mapping = &walker->mappings[index % CACHED_MAPPINGS];
	struct moved_text *moved = moved_text_of(mapping);

	if (!moved || BPF_CORE_READ(vma, vm_start) != moved->anchor ||
	    BPF_CORE_READ(vma, vm_pgoff) << stack_config.page_shift != moved->anchor_offset)
		return 0;
	walker->file = BPF_CORE_READ(vma, vm_file);
	file_identify(walker->file, &walker->mapping.file);
	if (walker->mapping.file.size != moved->file_size ||
	    walker->mapping.file.mtime_ns != moved->file_mtime_ns)
		return 0;
	mapping->offset = moved->offset;
	module_of_file(walker, mapping, &walker->runtimes[index % CACHED_MAPPINGS]);
	return 0;
}

/* Searches the tree, and returns the mapping's index in the walker, or -1. */
__noinline int mapping_search(u32 slot, u64 address)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return -1;
	walker->searches++;

	struct vm_area_struct *vma = (void *)vma_find((u64)walker->mm, address);
	u64 start = BPF_CORE_READ(vma, vm_start), end = BPF_CORE_READ(vma, vm_end);

	if (address < start || address >= end)
		return -1;

	u32 index = walker->mapping_count++ % CACHED_MAPPINGS;
	struct code_mapping *mapping = &walker->mappings[index];

	mapping->start = start;
	mapping->end = end;
	mapping->executable = BPF_CORE_READ(vma, vm_flags) & VM_EXEC;
	walker->runtimes[index].exists = false;

	u64 anchor = mapping->executable ? mapping_identify(slot, index, (u64)vma) : 0;

	if (anchor)
		mapping_restore(slot, index, vma_find((u64)walker->mm, anchor));
	return (int)index;
}

/* The index of a mapping that this walk has already found, or -1. */
__noinline int mapping_recall(u32 slot, u64 address)
{
	struct walker *walker = walker_at(slot);

	for (u32 i = 0; walker && i < CACHED_MAPPINGS && i < walker->mapping_count; i++) {
		if (address >= walker->mappings[i].start && address < walker->mappings[i].end)
			return (int)i;
	}
	return -1;
}

static __always_inline u32 row_at(u32 index)
{
	struct row_page *page = array_at(&unwind_rows, index / ROWS_PER_PAGE);

	return page ? page->rows[index % ROWS_PER_PAGE] : 0;
}

/* The index of the rule for a frame in a module, or -1 if its rows are not there. */
__noinline int rule_search(u64 word)
{
	u64 offset = word & WORD_OFFSET_MASK;
	struct chunk_key key = { word__module(word), offset >> UNWIND_CHUNK_BITS };
	struct chunk_rows *chunk = bpf_map_lookup_elem(&unwind_chunks, &key);

	if (!chunk)
		return -1;

	u64 limit = (u64)(u16)offset << ROW_OFFSET_SHIFT | ROW_RULE_MASK;
	u32 first = chunk->first, count = chunk->count;

	/* With no branch on the comparison, the verifier has one path to follow. */
	for (int step = 0; step < UNWIND_CHUNK_BITS && count > 1; step++) {
		u32 half = count / 2;
		u64 beyond = (s64)(limit - row_at(first + half)) >> 63;

		OPAQUE(beyond);
		first += half & ~beyond;
		count -= half;
	}
	return row_at(first) & ROW_RULE_MASK;
}

static __always_inline int rule_of_frame(struct walker *walker, u64 word)
{
	u32 line = (word ^ word >> 8) % CACHED_RULES;

	if (word__kind(word) != WORD_MODULE)
		return FRAME_POINTER_RULE;
	if (walker->rules[line].word == word &&
	    walker->rules[line].code_generation == walker->code_generation)
		return (int)walker->rules[line].rule;

	int rule = rule_search(word);

	if (rule >= 0) {
		walker->rules[line].word = word;
		walker->rules[line].rule = rule;
		walker->rules[line].code_generation = walker->code_generation;
	}
	return rule;
}

__noinline int walk_by_rule(u32 slot, u32 rule_index)
{
	struct walker *walker = walker_at(slot);
	struct unwind_rule *rule = array_at(&unwind_rules, rule_index);

	if (!walker || !rule)
		return WALK_STUCK;
	/* The rows then only tell a thread's root from a broken chain. */
	if (stack_config.frame_pointers_only && rule->kind != UNWIND_KIND_ROOT)
		return unwind__by_frame_pointer(&walker->progress.state, NULL) == UNWIND_MORE
			       ? WALK_MORE
			       : WALK_NO_RULE;
	walker->read_failed = false;

	enum unwind_result result = unwind_step(&walker->progress.state, rule, walker);

	return (int)unwind__end(result, rule, walker->read_failed);
}

/* A snapshot holds no code, so the answer goes with the state. Its buffer is free until then. */
__noinline int walk_find_edge(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return 0;

	struct unwind_state *state = &walker->progress.state;
	u64 callee = walker->words[(walker->stack.count - 1) % MAX_STACK_WORDS], next;

	if (state->is_innermost)
		state->edge = edge__find(state, (void *)walker->memory.words, NULL);
	else if (edge__may_be_shim(callee) && unwind_read(NULL, state->pc, &next))
		state->edge = edge__of_caller(next);
	return 0;
}

/* Adds the frame that the walk stands in, and steps to its caller. */
__noinline int walk_frame(u32 slot)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return WALK_STUCK;

	struct unwind_state *state = &walker->progress.state;
	u64 address = unwind_state__code_address(state);
	s64 index = mapping_recall(slot, address);

	if (index < 0)
		index = mapping_search(slot, address);
	OPAQUE(index);
	if (index < 0 || index >= CACHED_MAPPINGS || !walker->mappings[index].executable)
		return WALK_NO_MAPPING;

	struct code_mapping *mapping = &walker->mappings[index];
	bool may_be_jit = runtime_enter(walker, &walker->runtimes[index], address) ||
			  mapping->module == MODULE_ANONYMOUS;

	if (mapping->module == MODULE_UNKNOWN)
		return WALK_MISS;

	u64 word = word__of_frame(mapping, address, state->after_call);
	int rule = rule_of_frame(walker, word);

	if (rule < 0)
		return WALK_MISS;
	/* Such an address means something else in every other program. */
	if (may_be_jit)
		walker->hash = hash_word(walker->hash,
					 (u64)walker->mm + BPF_CORE_READ(current_task_untyped(),
									 group_leader, start_time));
	if (may_be_jit && !stack_config.frame_pointers_only) {
		int result = walk_jit_frame(slot);

		if (mapping->module == MODULE_ANONYMOUS &&
		    (result == WALK_NOT_JIT || result == WALK_MISS))
			walk_find_edge(slot);
		if (result != WALK_NOT_JIT)
			return result;
	}
	walker->jit.needs_perf_map |= mapping->module == MODULE_ANONYMOUS;

	bool may_be_named = NAMING_IS_LOADED && may_be_jit && !stack_config.frame_pointers_only &&
			    naming_enter(slot, mapping->module == MODULE_ANONYMOUS);

	if (stack_config.addresses)
		walker_push(walker, word__of_address(state->pc));
	walker_push(walker, word);

	int end = walk_by_rule(slot, rule);

	if (may_be_named && end == WALK_MORE)
		naming_leave(slot);
	return end;
}

/* Counts the end. Returns WALK_MORE at the depth limit, WALK_ROOT, WALK_MISS, or WALK_STUCK. */
__noinline int walk_user_stack(u32 slot)
{
	int result = WALK_MORE;

	for (u32 depth = 0; depth < MAX_USER_FRAMES && depth < stack_config.max_depth; depth++) {
		result = walk_frame(slot);
		if (result != WALK_MORE)
			break;
	}

	struct walker *walker = walker_at(slot);
	bool is_full = walker && walker->stack.count >= MAX_STACK_WORDS;

	walk_count_end(slot, result == WALK_ROOT && is_full ? WALK_FULL : result);
	return result <= WALK_ROOT || result == WALK_MISS ? result : WALK_STUCK;
}
