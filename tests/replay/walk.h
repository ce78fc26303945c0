/*
 * One walk by the steps that BPF runs, for the recorder and for the test that replays it. Whoever
 * includes this defines where the memory and the rules come from.
 */
#pragma once

#include <string.h>
#include <sys/uio.h>

#include "bpf/abi/unwind/unwind_rule.h"
#include "libtrace/base/macros.h"
#include "libtrace/runtime/runtime.h"

#define MAX_FRAMES 64
#define FRAME_BYTES 256
#define NO_NAME "[unknown]"

/* Returns how many bytes it could read. */
static size_t read_memory(uint64_t address, void *out, size_t size, bool is_for_name);
/* False if no mapping holds the address. */
static bool find_code(uint64_t address, struct unwind_rule *ret_rule, char ret_name[FRAME_BYTES]);
static bool is_in_elf_file(uint64_t address);

static bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	bool is_read = read_memory(address, out, size, false) == size;

	*(bool *)memory |= !is_read;
	return is_read;
}

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	return runtime_read(memory, address, word, sizeof(*word));
}

#include "bpf/abi/unwind/unwind_step.h"

#include "bpf/abi/runtime/chain_steps.h"
#include "bpf/abi/runtime/jit_steps.h"
#include "bpf/abi/runtime/naming_steps.h"

/* It takes the C library's place, so that the runtimes read their names from the same memory. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t tid, const struct iovec *local, unsigned long local_count,
			 const struct iovec *far, unsigned long far_count, unsigned long flags)
{
	return (ssize_t)read_memory((uintptr_t)far->iov_base, local->iov_base, local->iov_len,
				    true);
}

struct start {
	struct user_regs regs;
	uint64_t thread_pointer;
	uint64_t globals; /* of the file's interpreter, or 0 */
	struct runtime_file file;
	struct runtime_process process;
};

/* Leaf first. Inlined functions share a frame, as "inner,outer". */
struct frames {
	size_t count;
	char names[MAX_FRAMES][FRAME_BYTES];
	bool is_renamed[MAX_FRAMES]; /* by a runtime, after the unwinder's step */
	bool has_no_rule;	     /* the last one */
	enum walk_end end;
};

struct walk {
	struct frames native, chain;
};

#define BY_KIND(name) [RUNTIME_KIND(name)] = &name##_runtime,
static const struct runtime *const runtimes_by_kind[] = { EACH_RUNTIME(BY_KIND) };

static void name_jit_frame(const struct runtime_process *process, const struct jit_frame *frame,
			   char out[FRAME_BYTES])
{
	struct jit_names names = {};

	runtimes_by_kind[process->kind]->name_frame(&(struct peek){}, process, frame, &names);
	for (uint32_t i = 0; i + 1 < names.size; i++)
		names.text[i] = (char)(names.text[i] ?: ',');
	snprintf(out, FRAME_BYTES, "%.*s", FRAME_BYTES - 1, names.count ? names.text : NO_NAME);
}

/* Returns whether the runtime has put its own name in place of the code's. */
static bool rename_frame(const struct runtime_process *process, const struct stepped_frame *frame,
			 char out[FRAME_BYTES])
{
	const struct runtime *runtime = runtimes_by_kind[process->kind];
	char text[RUNTIME_TEXT_BYTES];
	struct runtime_name name;

	if (runtime->copy_name(&(struct peek){}, process, frame, &name) != NAMING_DONE)
		return false;
	runtime->format_name(&name, text);
	if (frame->is_anonymous)
		name_jit_frame(process, &(struct jit_frame){ ROLE_COMPILED, frame->address, 0 },
			       out);
	if (!frame->is_anonymous || strcmp(out, NO_NAME) == 0)
		snprintf(out, FRAME_BYTES, "%.*s", FRAME_BYTES - 1, text);
	return true;
}

static enum walk_end walk_frame(const struct start *start, struct unwind_state *state,
				struct frames *frames)
{
	uint64_t address = unwind_state__code_address(state);
	enum unwind_result result;
	bool read_failed = false;
	struct unwind_rule rule;
	struct jit_frame frame;

	/* An interpreter's JIT is asked only about code that has no file. */
	if (jit__owns(&start->process, address) && !(start->globals && is_in_elf_file(address))) {
		result = jit__step(&start->process, state, &frame, &read_failed);
		if (frame.role)
			name_jit_frame(&start->process, &frame, frames->names[frames->count++]);
		return jit__end(result, read_failed);
	}
	if (!find_code(address, &rule, frames->names[frames->count]))
		return WALK_NO_MAPPING;

	bool names_frames = NAMING_RUNTIMES >> start->process.kind & 1, ignored = false;
	size_t index = frames->count++;
	struct stepped_frame stepped;

	if (names_frames)
		stepped_frame__enter(&stepped, state, strcmp(frames->names[index], NO_NAME) == 0,
				     &ignored);
	frames->has_no_rule = rule.kind == UNWIND_KIND_FRAME_POINTER;
	result = unwind_step(state, &rule, &read_failed);
	if (names_frames && result == UNWIND_MORE) {
		stepped_frame__leave(&stepped, state, &ignored);
		frames->is_renamed[index] =
			rename_frame(&start->process, &stepped, frames->names[index]);
	}
	return unwind__end(result, &rule, read_failed);
}

/* The last frame of each call of the interpreter's loop is marked with a bar. */
static enum walk_end walk_chain(const struct start *start, struct frames *frames)
{
	struct chain_cursor cursor = { .thread_pointer = start->thread_pointer,
				       .stack_pointer = user_regs__sp(&start->regs),
				       .pinned = user_regs__pinned(&start->regs) };
	enum chain_search search = CHAIN_SEARCHING;
	bool read_failed = false;

	chain__start(&start->file, start->globals, &cursor, &read_failed);
	for (int i = 0; i < RUNTIME_SEARCH_ROUND && search == CHAIN_SEARCHING; i++)
		search = chain__search(&start->file, &cursor, &read_failed);
	if (search != CHAIN_FOUND)
		return WALK_CHAIN_CUT;
	while (cursor.frame) {
		struct runtime_name name;
		enum runtime_role role = chain__step(&start->file, &cursor, &name, &read_failed);
		char text[RUNTIME_TEXT_BYTES] = "";

		if (role == ROLE_CHAIN_CUT || frames->count == MAX_FRAMES)
			return WALK_CHAIN_CUT;
		if (role == ROLE_CHAIN_SKIP)
			continue;
		if (role != ROLE_CHAIN_BOUNDARY)
			runtimes_by_kind[start->file.kind]->format_name(&name, text);
		snprintf(frames->names[frames->count++], FRAME_BYTES, "%.*s%s", FRAME_BYTES - 2,
			 text, role == ROLE_CHAIN_FRAME ? "" : "|");
	}
	return WALK_CHAIN_WHOLE;
}

static void walk__run(const struct start *start, struct walk *walk)
{
	struct unwind_state state;

	memset(walk, 0, sizeof(*walk));
	unwind_state__start(&state, &start->regs);
	while (walk->native.end == WALK_MORE && walk->native.count < MAX_FRAMES)
		walk->native.end = walk_frame(start, &state, &walk->native);
	if (start->globals)
		walk->chain.end = walk_chain(start, &walk->chain);
}
