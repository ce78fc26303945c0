/* Whatever each read of a Ruby or Perl process gives, the readers stay within bounds. */
#include <assert.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/runtime.h"

static const uint8_t *input, *input_end;

static uint64_t next_word(void);

/* The input holds the answers in turn, so the same address can give another each time. */
static bool runtime_read(void *memory, __u64 address, void *out, __u32 size)
{
	memset(out, 0, size);
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		if (input == input_end)
			return false;

		uint64_t word = next_word();

		memcpy((char *)out + done, &word, MIN(sizeof(word), size - done));
	}
	return true;
}

static bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	return runtime_read(memory, address, word, sizeof(*word));
}

#include "bpf/abi/unwind/unwind_step.h"

#include "bpf/abi/runtime/chain_steps.h"
#include "bpf/abi/runtime/jit_steps.h"

#define POINTER 0x10000

/* A byte makes a word: a small number in either half, or one that means something. */
static uint64_t next_word(void)
{
	static const uint64_t meaningful[] = {
		POINTER,
		POINTER + 8,
		0xd0ff,
		UINT64_MAX,
		0x2f612f2829202a41,
		RUBY_KIND_METHOD,
		RUBY_KIND_TOP | RUBY_FLAG_FINISH,
		RUBY_KIND_C_METHOD | RUBY_FLAG_IS_C,
		RUBY_KIND_DUMMY,
		RUBY_TYPE_STRING | RUBY_EMBEDDING_FLAG,
		RUBY_TYPE_ARRAY | RUBY_EMBEDDING_FLAG,
		(uint64_t)PERL_HASH_HAS_AUX << 32,
		(uint64_t)PERL_CODE_IS_NAMED << 32,
		300,
		300ULL << 32,
		PERL_KIND_SUB | PERL_SUB_IS_PATTERN,
	};
	uint8_t byte = *input++;

	return byte & 0x80   ? meaningful[byte % ARRAY_SIZE(meaningful)]
	       : byte & 0x40 ? (uint64_t)(byte & 0x3f) << 32
			     : byte;
}

static void walk_chain(const struct runtime *runtime, const struct runtime_file *file)
{
	struct chain_cursor cursor = {};
	enum chain_search search = CHAIN_SEARCHING;
	char text[RUNTIME_TEXT_BYTES];
	struct runtime_name name;

	chain__start(file, POINTER, &cursor, NULL);
	/* Only reads that succeed may prolong it, so it ends with the input. */
	while (search == CHAIN_SEARCHING)
		search = chain__search(file, &cursor, NULL);
	while (search == CHAIN_FOUND && cursor.frame) {
		enum runtime_role role = chain__step(file, &cursor, &name, NULL);

		if (role == ROLE_CHAIN_CUT)
			return;
		if (role <= ROLE_CHAIN_OUTERMOST)
			runtime->format_name(&name, text);
	}
}

static void step_compiled_code(void)
{
	const struct runtime_process process = { .kind = RUNTIME_KIND(ruby),
						 .ruby = { POINTER, POINTER } };
	struct unwind_state state = { .sp = POINTER, .fp = { .form = UNWIND_VALUE_IN_MEMORY } };
	struct jit_frame frame;

	if (jit__step(&process, &state, &frame, NULL) == UNWIND_MORE)
		assert(state.after_call && !frame.role);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	bool is_old = data[0] & 1;
	const struct thread_local_place place = { data[0] >> 1 & 3, is_old, .size = 16 };
	const struct runtime_file ruby = { .kind = RUNTIME_KIND(ruby),
					   .ruby = { .locals = place,
						     .id_names = data[0] & 8,
						     .frame_size = 8,
						     .has_short_strings = is_old,
						     .body_lines = 112 } };
	const struct runtime_file perl = { .kind = RUNTIME_KIND(perl),
					   .perl = { .current = place,
						     .home = (data[0] >> 3) % 3,
						     .has_aux_in_body = !is_old,
						     .wants_lines = true } };

	input_end = data + size;
	input = data + 1;
	walk_chain(&ruby_runtime, &ruby);
	input = data + 1;
	walk_chain(&perl_runtime, &perl);
	input = data + 1;
	step_compiled_code();
	return 0;
}
