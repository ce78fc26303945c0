/* Finds the anonymous code that is really a file's: see bpf/abi/unwind/moved_text.h. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/unwind/moved_text.h"
#include "libtrace/base/table.h"
#include "libtrace/runtime/runtimes.h"

struct moved_texts {
	/* Opens a file. Returns its module's number, and the module or NULL. */
	uint32_t (*open)(void *context, const struct mapped_file *file, struct module **ret_module);
	void *context;
	struct bpf_map *map;
	volatile __u32 *generation;
	struct table verdicts;
	struct moved_text_key published[MAX_MOVED_TEXTS];
	size_t published_count;
};

/*
 * If an anonymous mapping holds a file's code, gives it that module and offset, here and from now
 * on in BPF. Returns false if it is too early to tell.
 */
bool moved_texts__restore(struct moved_texts *texts, const struct runtime_thread *thread,
			  struct code_mapping *mapping);
/* For when modules' numbers become void, and at the end. BPF's entries stay good. */
void moved_texts__forget(struct moved_texts *texts);
