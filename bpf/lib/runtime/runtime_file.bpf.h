/* Notes which runtime a mapping holds, for as long as the walker caches it. */
#pragma once

#include "bpf/lib/stacks/walker.bpf.h"

DEFINE_MAP(runtime_files, BPF_MAP_TYPE_HASH, struct runtime_file_key, struct runtime_file,
	   2 * MAX_RUNTIME_FILES, 0);

/* User space sets this when runtime_files gets its first entry. */
volatile __u32 runtime_files_exist;

/* For a frame in the mapping. Returns whether the runtime steps it. */
static __always_inline bool runtime_enter(struct walker *walker,
					  const struct mapped_runtime *runtime, u64 address)
{
	if (!runtime->exists)
		return false;
	if (runtime->interpreter.globals)
		walker->chain.met = runtime->interpreter;
	return address - runtime->jit_start < runtime->jit_size;
}

/*
 * For a file's mapping that has just been found, and that walker->mapping.file describes. User
 * space publishes a runtime before its module's number, so a numbered mapping never goes stale.
 */
static __always_inline void runtime_notice(struct walker *walker,
					   const struct code_mapping *mapping,
					   struct mapped_runtime *runtime)
{
	if (!runtime_files_exist)
		return;

	struct runtime_file_key *key = &runtime->interpreter.key;
	const struct file_key *identity = &walker->mapping.file;

	*key = (struct runtime_file_key){ .module = mapping->module };
	if (mapping->module == MODULE_UNKNOWN)
		*key = (struct runtime_file_key){ MODULE_UNKNOWN, identity->inode, identity->size,
						  identity->mtime_ns };

	struct runtime_file *file = bpf_map_lookup_elem(&runtime_files, key);

	if (!file)
		return;
	runtime->exists = true;
	runtime->interpreter.globals =
		file->has_chain
			? runtime_file__globals(file, mapping->start, mapping->end, mapping->offset)
			: 0;
	runtime->jit_start = mapping->start - mapping->offset + file->jit_offset;
	runtime->jit_size = file->jit_size;
	/* A snapshot finds mappings and no frames, but needs the chain too. */
	runtime_enter(walker, runtime, 0);
}
