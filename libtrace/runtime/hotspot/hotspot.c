/* Recognizes HotSpot 17, 21 and 25, and finds a process's code cache and interpreter. */
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/hotspot/edge.h"
#include "libtrace/runtime/hotspot/names.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/hotspot/vm_structs.h"

#define MAX_CODELETS 1024
#define MAX_CODELET_BYTES 8192
/* The JVM keeps more than this free for as long as it writes codelets. */
#define MAX_FINAL_SLACK_BYTES 2048
#define MAX_SEGMENT_SHIFT 16
#define MAX_FIELD_OFFSET 4096

/* What leads to the code. BPF needs none of it. */
enum {
	RELEASE,
	HEAPS,
	ARRAY_LENGTH,
	ARRAY_ITEMS,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SHIFT,
	SPACE_START,
	SPACE_END,
	INTERPRETER,
	QUEUE_BUFFER,
	QUEUE_END,
	QUEUE_LIMIT,
	CODELET_SIZE,
	CODELET_DESCRIPTION,
	CALL_STUB_RETURN,
	ROOT_COUNT,
};

static const char *const root_names[ROOT_COUNT][2] = {
	[RELEASE] = { "Abstract_VM_Version", "_vm_major_version" },
	[HEAPS] = { "CodeCache", "_heaps" },
	[ARRAY_LENGTH] = { "GrowableArrayBase", "_len" },
	[ARRAY_ITEMS] = { "GrowableArray<int>", "_data" },
	[HEAP_MEMORY] = { "CodeHeap", "_memory" },
	[HEAP_SEGMENT_MAP] = { "CodeHeap", "_segmap" },
	[HEAP_SHIFT] = { "CodeHeap", "_log2_segment_size" },
	[SPACE_START] = { "VirtualSpace", "_low_boundary" },
	[SPACE_END] = { "VirtualSpace", "_high_boundary" },
	[INTERPRETER] = { "AbstractInterpreter", "_code" },
	[QUEUE_BUFFER] = { "StubQueue", "_stub_buffer" },
	[QUEUE_END] = { "StubQueue", "_queue_end" },
	[QUEUE_LIMIT] = { "StubQueue", "_buffer_limit" },
	[CODELET_SIZE] = { "InterpreterCodelet", "_size" },
	[CODELET_DESCRIPTION] = { "InterpreterCodelet", "_description" },
	[CALL_STUB_RETURN] = { "StubRoutines", "_call_stub_return_address" },
};

enum era {
	ALWAYS,
	ADDRESSES, /* before HOTSPOT_OFFSETS_RELEASE */
	OFFSETS,
};

#define FIELD(member, type, field, era)                                                            \
	{                                                                                          \
		offsetof(struct hotspot_layout, member), type, field, era                          \
	}

static const struct {
	size_t member;
	const char *type, *field;
	enum era era;
} layout_fields[] = {
	FIELD(block_used, "HeapBlock::Header", "_used", ALWAYS),
	FIELD(block_size, "HeapBlock", NULL, ALWAYS),
	FIELD(blob_name, "CodeBlob", "_name", ALWAYS),
	FIELD(blob_size, "CodeBlob", "_size", ALWAYS),
	FIELD(blob_frame_words, "CodeBlob", "_frame_size", ALWAYS),
	FIELD(blob_code, "CodeBlob", "_code_begin", ADDRESSES),
	FIELD(blob_code, "CodeBlob", "_code_offset", OFFSETS),
	FIELD(blob_mutable, "CodeBlob", "_mutable_data", OFFSETS),
	FIELD(nmethod_method, "CompiledMethod", "_method", ADDRESSES),
	FIELD(nmethod_method, "nmethod", "_method", OFFSETS),
	FIELD(nmethod_id, "nmethod", "_compile_id", ALWAYS),
	FIELD(nmethod_entry, "nmethod", "_verified_entry_point", ADDRESSES),
	FIELD(nmethod_entry, "nmethod", "_verified_entry_offset", OFFSETS),
	FIELD(nmethod_immutable, "nmethod", "_immutable_data", OFFSETS),
	FIELD(nmethod_pcs, "nmethod", "_scopes_pcs_offset", ALWAYS),
	FIELD(nmethod_pcs_end, "nmethod", "_dependencies_offset", ADDRESSES),
	FIELD(nmethod_pcs_end, "nmethod", "_scopes_data_offset", OFFSETS),
	FIELD(nmethod_scopes, "CompiledMethod", "_scopes_data_begin", ADDRESSES),
	FIELD(nmethod_scopes, "nmethod", "_scopes_data_offset", OFFSETS),
	FIELD(nmethod_metadata, "nmethod", "_metadata_offset", ADDRESSES),
	FIELD(nmethod_metadata, "CodeBlob", "_relocation_size", OFFSETS),
	FIELD(pc_size, "PcDesc", NULL, ALWAYS),
	FIELD(pc_offset, "PcDesc", "_pc_offset", ALWAYS),
	FIELD(pc_scope, "PcDesc", "_scope_decode_offset", ALWAYS),
	FIELD(method_const, "Method", "_constMethod", ALWAYS),
	FIELD(const_pool, "ConstMethod", "_constants", ALWAYS),
	FIELD(const_name, "ConstMethod", "_name_index", ALWAYS),
	FIELD(pool_holder, "ConstantPool", "_pool_holder", ALWAYS),
	FIELD(pool_size, "ConstantPool", NULL, ALWAYS),
	FIELD(class_name, "Klass", "_name", ALWAYS),
	FIELD(symbol_length, "Symbol", "_length", ALWAYS),
	FIELD(symbol_body, "Symbol", "_body", ALWAYS),
};

static bool is_file_name(const char *name)
{
	return strcmp(name, "libjvm.so") == 0 || strcmp(name, "libjvm.so (deleted)") == 0;
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	if (!is_file_name(module__describe(module)->name))
		return false;
	if (!vm_structs__locate(module__elf(module), build))
		snprintf(build->problem, sizeof(build->problem), "is not HotSpot's");
	return true;
}

static bool fill_layout(const struct vm_fact *facts, uint32_t release,
			struct hotspot_layout *layout)
{
	enum era era = release >= HOTSPOT_OFFSETS_RELEASE ? OFFSETS : ADDRESSES;

	*layout = (struct hotspot_layout){ .release = release };
	for (size_t i = 0; i < ARRAY_SIZE(layout_fields); i++) {
		uint32_t value = facts[i].value;

		if (layout_fields[i].era != ALWAYS && layout_fields[i].era != era)
			continue;
		if (!facts[i].found || facts[i].value > MAX_FIELD_OFFSET)
			return false;
		memcpy((char *)layout + layout_fields[i].member, &value, sizeof(value));
	}
	return layout->pc_size;
}

/* Memory is reserved for good when the JVM starts, so these never change. */
static int find_heaps(struct peek *peek, const uint64_t *roots, struct hotspot_process *jvm)
{
	uint64_t array = peek__number(peek, roots[HEAPS], 8);
	uint64_t count = peek__number(peek, array + roots[ARRAY_LENGTH], 4);
	uint64_t items = peek__number(peek, array + roots[ARRAY_ITEMS], 8);

	if (!count || count > HOTSPOT_MAX_HEAPS)
		return -EINVAL;
	jvm->code.start = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		uint64_t record = peek__number(peek, items + 8 * i, 8);
		uint64_t memory = record + roots[HEAP_MEMORY];
		struct hotspot_heap *heap = &jvm->heaps[i];

		heap->code.start = peek__number(peek, memory + roots[SPACE_START], 8);
		heap->code.end = peek__number(peek, memory + roots[SPACE_END], 8);
		heap->segment_map = peek__number(
			peek, record + roots[HEAP_SEGMENT_MAP] + roots[SPACE_START], 8);
		heap->segment_shift = peek__number(peek, record + roots[HEAP_SHIFT], 4);
		if (heap->code.start >= heap->code.end || heap->segment_shift > MAX_SEGMENT_SHIFT)
			return -EINVAL;
		jvm->code.start = MIN(jvm->code.start, heap->code.start);
		jvm->code.end = MAX(jvm->code.end, heap->code.end);
	}
	return 0;
}

/* The interpreter is a row of codelets, each of which says what it is for. */
static void find_edges(struct peek *peek, const uint64_t *roots, struct hotspot_process *jvm)
{
	struct hotspot_edge *edge = jvm->edges;
	uint64_t codelet = jvm->interpreter.start, size;
	uint8_t code[MAX_CODELET_BYTES];
	char purpose[64];

	for (int i = 0; i < MAX_CODELETS && codelet < jvm->interpreter.end &&
			edge < jvm->edges + HOTSPOT_MAX_EDGES;
	     i++, codelet += size) {
		size = peek__number(peek, codelet + roots[CODELET_SIZE], 4);
		peek__string(peek, peek__number(peek, codelet + roots[CODELET_DESCRIPTION], 8),
			     purpose, sizeof(purpose));

		bool is_entry = strstr(purpose, "= zerolocals") || strstr(purpose, "= native");

		if ((!is_entry && !strstr(purpose, "return")) || size > sizeof(code) ||
		    !peek__read(peek, codelet, code, size) ||
		    !hotspot_edge__find(code, size, is_entry, edge))
			continue;
		*edge = (struct hotspot_edge){
			{ codelet + edge->code.start, codelet + edge->code.end },
			codelet + edge->pivot,
			is_entry,
		};
		edge++;
	}
	if (edge < jvm->edges + HOTSPOT_MAX_EDGES)
		*edge = (struct hotspot_edge){};
}

static int find_code(struct peek *peek, const uint64_t *roots, struct hotspot_process *jvm)
{
	uint64_t queue = peek__number(peek, roots[INTERPRETER], 8);
	uint64_t start = peek__number(peek, queue + roots[QUEUE_BUFFER], 8);
	uint64_t room = peek__number(peek, queue + roots[QUEUE_LIMIT], 4);
	uint64_t used = peek__number(peek, queue + roots[QUEUE_END], 4);

	jvm->call_stub_return = peek__number(peek, roots[CALL_STUB_RETURN], 8);
	jvm->interpreter = (struct hotspot_range){ start, start + used };
	/* The buffer is trimmed to fit once the interpreter is complete. */
	if (!start || !jvm->call_stub_return || !used || room - used >= MAX_FINAL_SLACK_BYTES)
		return -EAGAIN;
	find_edges(peek, roots, jvm);
	return find_heaps(peek, roots, jvm);
}

static int open_process(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES])
{
	struct vm_fact facts[ROOT_COUNT + ARRAY_SIZE(layout_fields)];
	uint64_t roots[ROOT_COUNT];
	bool has_roots = true;

	for (size_t i = 0; i < ROOT_COUNT; i++)
		facts[i] = (struct vm_fact){ .type = root_names[i][0], .field = root_names[i][1] };
	for (size_t i = 0; i < ARRAY_SIZE(layout_fields); i++)
		facts[ROOT_COUNT + i] = (struct vm_fact){ .type = layout_fields[i].type,
							  .field = layout_fields[i].field };
	vm_structs__read(peek, build, globals, facts, ARRAY_SIZE(facts));
	for (size_t i = 0; i < ROOT_COUNT; i++) {
		roots[i] = facts[i].value;
		has_roots &= facts[i].found;
	}

	uint32_t release = peek__number(peek, roots[RELEASE], 4);

	if (release && release != 17 && release != 21 && release != 25) {
		snprintf(ret_reason, RUNTIME_TEXT_BYTES, "is release %u, not 17, 21 or 25",
			 release);
		return -EINVAL;
	}
	if (!release || !has_roots ||
	    !fill_layout(facts + ROOT_COUNT, release, &process->hotspot.layout))
		return -EINVAL;
	return find_code(peek, roots, &process->hotspot);
}

const struct runtime hotspot_runtime = {
	.kind = RUNTIME_KIND(hotspot),
	.name = "Java",
	.is_java = true,
	.is_file_name = is_file_name,
	.open_file = open_file,
	.open_process = open_process,
	.name_frame = hotspot__name_frame,
};
