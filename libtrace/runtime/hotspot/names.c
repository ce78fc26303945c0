#include "libtrace/runtime/hotspot/names.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/hotspot/stream.h"
#include "libtrace/runtime/job_memory.h"

#define NO_BYTECODE UINT32_MAX
#define HAS_LINES_FLAG 1
#define SOURCE_IN_POOL_RELEASE 15
#define MAX_TABLE_BYTES 32768

struct jvm {
	const struct hotspot_layout *layout;
	struct job_memory memory;
	bool wants_lines;
};

/* Where a compiled method keeps the record of what was inlined where. */
struct debug_info {
	uint64_t pcs, pcs_end;
	uint64_t scopes;
	uint64_t methods;
};

static uint64_t number(struct jvm *jvm, uint64_t address, size_t size)
{
	return hotspot__number(&jvm->memory, address, size);
}

static bool read_symbol(struct jvm *jvm, uint64_t symbol, char *out, size_t size)
{
	size_t length = MIN(number(jvm, symbol + jvm->layout->symbol_length, 2), size - 1);

	out[length] = '\0';
	/* Java's UTF-8 has no zero byte, so one means that the symbol has been freed. */
	return length &&
	       peek__read(&jvm->memory.peek, symbol + jvm->layout->symbol_body, out, length) &&
	       strlen(out) == length;
}

static bool add_name(struct jit_names *names, const char *text)
{
	size_t size = strlen(text) + 1;

	if (size > sizeof(names->text) - names->size)
		return false;
	memcpy(names->text + names->size, text, size);
	names->size += size;
	names->count++;
	return true;
}

/* The table follows the bytecodes, in the same record. */
static uint32_t find_line(struct jvm *jvm, uint64_t constant, uint32_t bytecode)
{
	const struct hotspot_layout *layout = jvm->layout;
	uint64_t code_size = number(jvm, constant + layout->const_code_size, 2);
	uint64_t start = layout->const_size + code_size;
	uint64_t end = 8 * number(jvm, constant + layout->const_words, 4);
	uint8_t table[MAX_TABLE_BYTES];
	struct hotspot_stream stream = { table, MIN(end - start, sizeof(table)), layout->release,
					 false };

	if (bytecode >= code_size || end <= start ||
	    !(number(jvm, constant + layout->const_flags, 1) & HAS_LINES_FLAG) ||
	    !runtime_read(&jvm->memory, constant + start, table, stream.size))
		return 0;
	return hotspot_stream__line(&stream, bytecode);
}

/* Returns the line, or 0. */
static uint32_t find_source(struct jvm *jvm, uint64_t method, uint32_t bytecode,
			    char ret_file[RUNTIME_TEXT_BYTES])
{
	const struct hotspot_layout *layout = jvm->layout;
	uint64_t constant = number(jvm, method + layout->method_const, 8);
	uint64_t pool = number(jvm, constant + layout->const_pool, 8);
	uint64_t owner = layout->release >= SOURCE_IN_POOL_RELEASE
				 ? pool
				 : number(jvm, pool + layout->pool_holder, 8);
	uint64_t index = number(jvm, owner + layout->source_file, 2);

	if (!index || !read_symbol(jvm, number(jvm, pool + layout->pool_size + 8 * index, 8),
				   ret_file, RUNTIME_TEXT_BYTES))
		return 0;
	return find_line(jvm, constant, bytecode);
}

static bool add_method(struct jvm *jvm, uint64_t method, uint32_t bytecode, struct jit_names *names)
{
	char class[RUNTIME_TEXT_BYTES], name[RUNTIME_TEXT_BYTES], file[RUNTIME_TEXT_BYTES];
	char text[4 * RUNTIME_TEXT_BYTES];
	__u64 class_symbol, name_symbol;

	if (!hotspot__find_symbols(jvm->layout, method, &class_symbol, &name_symbol,
				   &jvm->memory) ||
	    !read_symbol(jvm, class_symbol, class, sizeof(class)) ||
	    !read_symbol(jvm, name_symbol, name, sizeof(name)))
		return false;
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';

	/* A hidden class, such as a lambda's, ends in an address that differs in every run. */
	char *address = strstr(class, "+0x");

	if (address)
		*address = '\0';

	uint32_t line = jvm->wants_lines && bytecode != NO_BYTECODE
				? find_source(jvm, method, bytecode, file)
				: 0;

	if (line)
		snprintf(text, sizeof(text), "%s.%s (%s)", class, name, file);
	else
		snprintf(text, sizeof(text), "%s.%s", class, name);
	if (!add_name(names, text))
		return false;
	jit_names__set_line(names, line);
	return true;
}

static struct debug_info find_debug_info(struct jvm *jvm, uint64_t blob)
{
	const struct hotspot_layout *layout = jvm->layout;
	bool is_apart = layout->release >= HOTSPOT_OFFSETS_RELEASE;
	uint64_t fixed = is_apart ? number(jvm, blob + layout->nmethod_immutable, 8) : blob;
	uint64_t changing = is_apart ? number(jvm, blob + layout->blob_mutable, 8) : blob;

	return (struct debug_info){
		.pcs = fixed + number(jvm, blob + layout->nmethod_pcs, 4),
		.pcs_end = fixed + number(jvm, blob + layout->nmethod_pcs_end, 4),
		.scopes = is_apart || layout->release == 8
				  ? fixed + number(jvm, blob + layout->nmethod_scopes, 4)
				  : number(jvm, blob + layout->nmethod_scopes, 8),
		.methods = changing + number(jvm, blob + layout->nmethod_metadata, 4),
	};
}

/* A record describes the code that ends at its offset. Returns 0 if there is none. */
static uint32_t find_scope(struct jvm *jvm, const struct debug_info *info, int64_t code_offset)
{
	const struct hotspot_layout *layout = jvm->layout;
	uint64_t count = (uint32_t)(info->pcs_end - info->pcs) / layout->pc_size;
	uint64_t low = 0, high = count;

	while (low < high) {
		uint64_t middle = (low + high) / 2, record = info->pcs + middle * layout->pc_size;

		if ((int32_t)number(jvm, record + layout->pc_offset, 4) > code_offset)
			high = middle;
		else
			low = middle + 1;
	}
	return low < count ? number(jvm, info->pcs + low * layout->pc_size + layout->pc_scope, 4)
			   : 0;
}

/* Each scope starts with the offset of the one around it, its method and its bytecode. */
static bool add_scopes(struct jvm *jvm, uint64_t blob, uint64_t pc, uint64_t outermost,
		       struct jit_names *names)
{
	struct debug_info info = find_debug_info(jvm, blob);
	uint64_t code = hotspot__code_start(jvm->layout, blob, &jvm->memory), method = 0;
	uint32_t scope = find_scope(jvm, &info, (int64_t)(pc - code));

	while (scope) {
		uint8_t bytes[3 * HOTSPOT_MAX_NUMBER_BYTES];
		struct hotspot_stream stream = { bytes, sizeof(bytes), jvm->layout->release,
						 false };

		if (!peek__read(&jvm->memory.peek, info.scopes + scope, bytes, sizeof(bytes)))
			return false;
		scope = hotspot_stream__number(&stream);
		method =
			number(jvm, info.methods + 8 * (hotspot_stream__number(&stream) - 1ULL), 8);

		/* Both count from 1. Here 0 is the method's entry. */
		uint32_t bytecode = hotspot_stream__number(&stream);

		if (!add_method(jvm, method, bytecode ? bytecode - 1 : 0, names))
			return false;
	}
	/* A failed read gives 0, which leads to another scope. */
	return method == outermost && !jvm->memory.read_failed;
}

static bool name_compiled(struct jvm *jvm, const struct jit_frame *frame, struct jit_names *names)
{
	const struct hotspot_layout *layout = jvm->layout;
	uint64_t blob = frame->address, offset = frame->detail & HOTSPOT_OFFSET_MASK;
	uint64_t method = number(jvm, blob + layout->nmethod_method, 8);
	uint32_t count = names->count, size = names->size;

	if (!offset || !add_scopes(jvm, blob, blob + offset, method, names)) {
		names->count = count;
		names->size = size;
		add_method(jvm, method, NO_BYTECODE, names);
	}
	/* Asked last, so that the code cannot have been replaced while it was being read. */
	return number(jvm, blob + layout->nmethod_id, 4) == frame->detail >> HOTSPOT_ID_SHIFT &&
	       number(jvm, blob - layout->block_size + layout->block_used, 1);
}

void hotspot__name_frame(struct peek *peek, const struct runtime_process *process,
			 const struct jit_frame *frame, struct jit_names *names)
{
	struct jvm jvm = { .layout = &process->hotspot.layout,
			   .memory.peek = *peek,
			   .wants_lines = process->hotspot.wants_lines };
	char text[RUNTIME_TEXT_BYTES] = "call_stub";
	uint32_t count = names->count, size = names->size;
	bool is_current = true;

	if (frame->role == ROLE_COMPILED) {
		is_current = name_compiled(&jvm, frame, names);
	} else if (frame->role == ROLE_INTERPRETED) {
		add_method(&jvm, frame->address, (frame->detail & HOTSPOT_BYTECODE_MASK) - 1,
			   names);
		is_current = hotspot__fingerprint(&process->hotspot, frame->address, &jvm.memory) ==
			     (frame->detail & ~HOTSPOT_BYTECODE_MASK);
	} else if (frame->address == HOTSPOT_STUB_ENTRY) {
		add_name(names, "jdk.internal.vm.Continuation.enterSpecial");
	} else {
		if (frame->address != HOTSPOT_STUB_CALL)
			peek__string(&jvm.memory.peek, frame->address, text, sizeof(text));
		/* A method passes for a stub if its walk could not read this name. */
		if (text[0] && strcmp(text, "nmethod") != 0 && strcmp(text, "native nmethod") != 0)
			add_name(names, text);
	}
	if (!is_current) {
		names->count = count;
		names->size = size;
	}
	*peek = jvm.memory.peek;
}
