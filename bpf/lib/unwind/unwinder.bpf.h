/* Walks the running task's user stack by the rows that user space has published. */
#pragma once

#include "bpf/lib/runtime/runtime_chain.bpf.h"
#include "bpf/lib/runtime/runtime_jit.bpf.h"
#include "bpf/lib/runtime/runtime_naming.bpf.h"
#include "bpf/lib/unwind/user_regs.bpf.h"

#include "bpf/abi/unwind/moved_text.h"
#include "bpf/abi/unwind/unwind_edge.h"

/* User space sizes the first four. */
DEFINE_MAP(unwind_files, BPF_MAP_TYPE_HASH, struct file_key, u32, 1, 0);
DEFINE_MAP(unwind_chunks, BPF_MAP_TYPE_HASH, struct chunk_key, struct chunk_rows, 1, 0);
DEFINE_MAP(unwind_rows, BPF_MAP_TYPE_ARRAY, u32, struct row_page, 1, 0);
DEFINE_MAP(unwind_rules, BPF_MAP_TYPE_ARRAY, u32, struct unwind_rule, 1, 0);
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

/* The walker has a copy of the vma. */
static __always_inline u32 module_of_mapping(struct walker *walker, struct vm_area_struct *vma,
					     struct code_mapping *mapping,
					     struct mapped_runtime *runtime)
{
	struct mm_struct *mm = walker->mm;

	walker->file = COPIED_FIELD(&walker->copy, vma, vm_file);
	mapping->offset = 0;
	if (!walker->file)
		return mapping->start == (u64)BPF_CORE_READ(mm, context.vdso) ? MODULE_VDSO
									      : MODULE_ANONYMOUS;
	mapping->offset = COPIED_FIELD(&walker->copy, vma, vm_pgoff) << stack_config.page_shift;
	file_identify(walker->file, &walker->mapping.file, &walker->copy);
	return module_of_file(walker, mapping, runtime);
}

/* Sets `count` to the kernel's count of changes to the address space. Linux 6.1 to 6.3 have none.
 */
static __always_inline bool mm_count_changes(struct mm_struct *mm, u32 *count)
{
	struct mm_struct___seqcount *later = (void *)mm;

	if (bpf_core_field_exists(mm->mm_lock_seq))
		*count = READ_CURRENT(mm, mm_lock_seq);
	else if (bpf_core_field_exists(later->mm_lock_seq))
		*count = READ_CURRENT(later, mm_lock_seq.sequence);
	else if (bpf_core_field_exists(mm->vmacache_seqnum))
		*count = READ_CURRENT(mm, vmacache_seqnum);
	else
		return false;
	return true;
}

/* The oldest count is of removals alone, so it misses memory that becomes executable. */
static __always_inline void mappings_doubt(struct walker *walker)
{
	if (bpf_core_field_exists(struct mm_struct, vmacache_seqnum))
		walker->mm_version = 0;
}

/* The last walk's mappings hold if the kernel counts changes to the address space and saw none. */
static __always_inline void mappings_revalidate(struct walker *walker, struct task_struct *task)
{
	struct mm_struct *mm = READ_CURRENT(task, mm);
	u64 version = 0, generation = stack_control.code_generation;
	u32 changes;

	walker->process_start_ns = READ_CURRENT(task, group_leader, start_time);
	/* An mm_struct's memory is reused, by another process or after two execs. */
	if (mm_count_changes(mm, &changes))
		version = hash_word(hash_word(0, READ_CURRENT(task, self_exec_id) << 32 | changes),
				    walker->process_start_ns);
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
	file_identify(walker->file, &walker->mapping.file, &walker->copy);
	if (walker->mapping.file.size != moved->file_size ||
	    walker->mapping.file.mtime_ns != moved->file_mtime_ns)
		return 0;
	mapping->offset = moved->offset;
	module_of_file(walker, mapping, &walker->runtimes[index % CACHED_MAPPINGS]);
	return 0;
}

__noinline u64 vma_find(u32 slot, u64 address)
{
	struct walker *walker = walker_at(slot);

	return walker ? vma_find_in(walker->mm, address, &walker->copy) : 0;
}

/* Searches the tree, and returns the mapping's index in the walker, or -1. */
__noinline int mapping_search(u32 slot, u64 address)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return -1;
	walker->searches++;

	struct vm_area_struct *vma = (void *)vma_find(slot, address);

	COPY_HEAD(&walker->copy, vma);

	u64 start = COPIED_FIELD(&walker->copy, vma, vm_start);
	u64 end = COPIED_FIELD(&walker->copy, vma, vm_end);

	if (address < start || address >= end)
		return -1;

	u32 index = walker->mapping_count++ % CACHED_MAPPINGS;
	struct code_mapping *mapping = &walker->mappings[index];

	mapping->start = start;
	mapping->end = end;
	mapping->executable = COPIED_FIELD(&walker->copy, vma, vm_flags) & VM_EXEC;
	walker->runtimes[index].exists = false;

	u64 anchor = mapping->executable ? mapping_identify(slot, index, (u64)vma) : 0;

	if (anchor)
		mapping_restore(slot, index, vma_find(slot, anchor));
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

/* Most frames lie in the mapping of the one before. */
static __always_inline s64 mapping_find(u32 slot, struct walker *walker, u64 address)
{
	u64 last = walker->last_mapping % CACHED_MAPPINGS;

	if (last >= walker->mapping_count || address < walker->mappings[last].start ||
	    address >= walker->mappings[last].end) {
		int index = mapping_recall(slot, address);

		walker->last_mapping = index < 0 ? mapping_search(slot, address) : index;
	} else {
		walker->last_mapping = last;
	}
	return (s64) * (volatile u64 *)&walker->last_mapping;
}

static __always_inline u32 row_at(u32 index)
{
	struct row_page *page = array_at(&unwind_rows, index / ROWS_PER_PAGE);

	return page ? page->rows[index % ROWS_PER_PAGE] : 0;
}

/* The index of the rule for a frame in a module, or -1 if its rows are not there. */
static __always_inline int rule_search(u64 word)
{
	struct chunk_key key = chunk_key__of_chunk(word);
	struct chunk_rows *chunk = bpf_map_lookup_elem(&unwind_chunks, &key);

	if (!chunk) {
		key = chunk_key__of_piece(word);
		chunk = bpf_map_lookup_elem(&unwind_chunks, &key);
	}
	if (!chunk)
		return -1;

	u64 limit = (u64)(u16)word << ROW_OFFSET_SHIFT | ROW_RULE_MASK;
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

static __always_inline struct cached_rule *rule_set_of(struct walker *walker, u64 word)
{
	u64 set = hash_word(0, word) >> 32 & (word & WORD_AFTER_CALL ? ~0 : LEAF_RULE_SETS - 1);

	OPAQUE(set);
	return walker->rules[set % RULE_SETS];
}

static __always_inline bool rule_is_for(const struct cached_rule *cached,
					const struct walker *walker, u64 word)
{
	return !((cached->word ^ word) | (cached->code_generation ^ walker->code_generation));
}

/* For a frame that is not the newest in its set. */
__noinline int rule_fetch(u32 slot, u64 word)
{
	struct walker *walker = walker_at(slot);

	if (!walker)
		return -1;

	struct cached_rule *set = rule_set_of(walker, word);

	if (rule_is_for(&set[1], walker, word))
		return (int)set[1].rule;

	int rule = rule_search(word);

	if (rule >= 0) {
		set[1] = set[0];
		set[0] = (struct cached_rule){ word, rule, walker->code_generation };
	}
	return rule;
}

static __always_inline int rule_of_frame(u32 slot, struct walker *walker, u64 word)
{
	if (word__kind(word) != WORD_MODULE)
		return FRAME_POINTER_RULE;

	const struct cached_rule *newest = rule_set_of(walker, word);

	return rule_is_for(newest, walker, word) ? (int)newest->rule : rule_fetch(slot, word);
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

	enum unwind_result result =
		unwind_step(&walker->progress.state, rule, STACK_READER(walker));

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
	s64 index = mapping_find(slot, walker, address);

	OPAQUE(index);
	if (index < 0 || index >= CACHED_MAPPINGS)
		return WALK_NO_MAPPING;
	if (!walker->mappings[index].executable) {
		mappings_doubt(walker);
		return WALK_NO_MAPPING;
	}

	struct code_mapping *mapping = &walker->mappings[index];
	bool may_be_jit = runtime_enter(walker, &walker->runtimes[index], address) ||
			  mapping->module == MODULE_ANONYMOUS;

	if (mapping->module == MODULE_UNKNOWN)
		return WALK_MISS;

	u64 word = word__of_frame(mapping, address, state->after_call);
	int rule = rule_of_frame(slot, walker, word);

	if (rule < 0)
		return WALK_MISS;
	/* Such an address means something else in every other program. */
	if (may_be_jit)
		walker->hash = hash_word(walker->hash, (u64)walker->mm + walker->process_start_ns);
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
