#include "libtrace/runtime/v8/metadata.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/elf_symbols.h"

#define MAX_STRINGS_BYTES (32 << 20)
#define MAX_VALUE 4096
#define PREFIX "v8dbg_"
#define VERSION_PREFIX "_ZN2v88internal7Version"

#define NEEDED(member, name)                                                                       \
	{                                                                                          \
		offsetof(struct v8_metadata, member), name, true                                   \
	}
#define OPTIONAL(member, name)                                                                     \
	{                                                                                          \
		offsetof(struct v8_metadata, member), name, false                                  \
	}

/* A field's name ends in its C++ type, which drifts from release to release. These are prefixes. */
static const struct fact {
	size_t member;
	const char *name;
	bool is_needed;
} facts[] = {
	NEEDED(major, VERSION_PREFIX "6major_E"),
	OPTIONAL(minor, VERSION_PREFIX "6minor_E"),
	NEEDED(layout.function_shared, PREFIX "class_JSFunction__shared__"),
	NEEDED(layout.shared_name, PREFIX "class_SharedFunctionInfo__name_or_scope_info__"),
	NEEDED(layout.shared_script, PREFIX "class_SharedFunctionInfo__script_"),
	NEEDED(layout.script_name, PREFIX "class_Script__name__"),
	NEEDED(layout.scope_local_count_index, PREFIX "scopeinfo_idx_ncontextlocals"),
	NEEDED(layout.scope_locals_index, PREFIX "scopeinfo_idx_first_vars"),
	NEEDED(layout.shared_type, PREFIX "type_SharedFunctionInfo__"),
	NEEDED(layout.scope_type, PREFIX "type_ScopeInfo__"),
	NEEDED(layout.script_type, PREFIX "type_Script__"),
	NEEDED(pointer_size_log2, PREFIX "TaggedSizeLog2"),
	OPTIONAL(code.code_type, PREFIX "type_Code__"),
	OPTIONAL(code.stream_type, PREFIX "type_InstructionStream__"),
	OPTIONAL(code.wrapper_type, PREFIX "type_SharedFunctionInfoWrapper__"),
	OPTIONAL(code.header_size, PREFIX "class_Code__instruction_start__uintptr_t"),
	OPTIONAL(code.header_size, PREFIX "class_InstructionStream__instruction_start__"),
	OPTIONAL(code.deoptimization, PREFIX "class_Code__deoptimization_data__"),
	OPTIONAL(code.literals_index, PREFIX "DeoptimizationDataLiteralArrayIndex"),
	OPTIONAL(code.inlinings_index, PREFIX "DeoptimizationDataInliningPositionsIndex"),
};

struct search {
	uint64_t addresses[ARRAY_SIZE(facts)];
};

static void consider(void *context, const struct elf_symbol *symbol, const char *name)
{
	struct search *search = context;

	if (symbol->type != STT_OBJECT ||
	    !(text__starts_with(name, PREFIX) || text__starts_with(name, VERSION_PREFIX)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		if (text__starts_with(name, facts[i].name))
			search->addresses[i] = symbol->address;
	}
}

/* What only some releases publish. */
static void fill_code_layout(struct v8_metadata *metadata)
{
	struct v8_code_layout *code = &metadata->code;

	code->deoptimization = code->deoptimization ?: code->stream_type ? 8 : 16;
	code->literals_index = code->literals_index ?: 2;
	code->inlinings_index = code->inlinings_index ?: 7;
	code->release = 100 * metadata->major + metadata->minor;
}

const char *v8_metadata__read(const struct elf_file *elf, struct v8_metadata *metadata)
{
	struct search search = {};
	const char *missing = NULL;

	*metadata = (struct v8_metadata){};
	elf_symbols__walk_named(elf, SHT_DYNSYM, MAX_STRINGS_BYTES, consider, &search);
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		uint32_t value;

		/* A zero is in .bss, and so not in the file. */
		if (search.addresses[i] &&
		    elf_file__read_at(elf, search.addresses[i], &value, sizeof(value)) && value &&
		    value <= MAX_VALUE)
			memcpy((char *)metadata + facts[i].member, &value, sizeof(value));
		else if (facts[i].is_needed && !missing)
			missing = facts[i].name;
	}
	fill_code_layout(metadata);
	return missing;
}
