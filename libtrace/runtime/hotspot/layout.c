#include "libtrace/runtime/hotspot/layout.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/hotspot/vm_structs.h"

#define MAX_FIELD_OFFSET 4096
/* Up to Java 8, HotSpot had release numbers of its own. */
#define VM_RELEASE_OF_JAVA_8 25

struct wish {
	size_t place; /* an enum hotspot_root, or an offset in the layout */
	const char *type, *field;
	uint32_t first, last; /* releases */
};

#define MEMBER(name) offsetof(struct hotspot_layout, name)
#define FROM_TO(first, last) first, last
#define ALWAYS FROM_TO(0, UINT32_MAX)
#define SINCE(release) FROM_TO(release, UINT32_MAX)
#define UNTIL(release) FROM_TO(0, release)
#define ONLY(release) FROM_TO(release, release)

/* The first two tell the release. */
static const struct wish root_wishes[] = {
	{ ROOT_RELEASE, "Abstract_VM_Version", "_vm_major_version", ALWAYS },
	{ ROOT_HEAPS, "CodeCache", "_heap", UNTIL(8) },
	{ ROOT_HEAPS, "CodeCache", "_heaps", SINCE(11) },
	{ ROOT_ARRAY_LENGTH, "GenericGrowableArray", "_len", ONLY(11) },
	{ ROOT_ARRAY_LENGTH, "GrowableArrayBase", "_len", SINCE(17) },
	{ ROOT_ARRAY_ITEMS, "GrowableArray<int>", "_data", SINCE(11) },
	{ ROOT_HEAP_MEMORY, "CodeHeap", "_memory", ALWAYS },
	{ ROOT_HEAP_SEGMENT_MAP, "CodeHeap", "_segmap", ALWAYS },
	{ ROOT_HEAP_SHIFT, "CodeHeap", "_log2_segment_size", ALWAYS },
	{ ROOT_SPACE_START, "VirtualSpace", "_low_boundary", ALWAYS },
	{ ROOT_SPACE_END, "VirtualSpace", "_high_boundary", ALWAYS },
	{ ROOT_INTERPRETER, "AbstractInterpreter", "_code", ALWAYS },
	{ ROOT_QUEUE_BUFFER, "StubQueue", "_stub_buffer", ALWAYS },
	{ ROOT_QUEUE_END, "StubQueue", "_queue_end", ALWAYS },
	{ ROOT_QUEUE_LIMIT, "StubQueue", "_buffer_limit", ALWAYS },
	{ ROOT_CODELET_SIZE, "InterpreterCodelet", "_size", ALWAYS },
	{ ROOT_CODELET_DESCRIPTION, "InterpreterCodelet", "_description", ALWAYS },
	{ ROOT_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address", ALWAYS },
	{ ROOT_LATER_STUB, "SharedRuntime", "_ic_miss_blob", UNTIL(8) },
	{ ROOT_ARCHIVE_START, "MetaspaceObj", "_shared_metaspace_base", SINCE(17) },
	{ ROOT_ARCHIVE_END, "MetaspaceObj", "_shared_metaspace_top", SINCE(17) },
	{ ROOT_ARCHIVE_INFO, "FileMapInfo", "_current_info", ONLY(11) },
	{ ROOT_ARCHIVE_HEADER, "FileMapInfo", "_header", ONLY(11) },
	{ ROOT_ARCHIVE_REGIONS, "FileMapHeader", "_space[0]", ONLY(11) },
	{ ROOT_REGION_SIZE, "CDSFileMapRegion", NULL, ONLY(11) },
	{ ROOT_REGION_START, "CDSFileMapRegion", "_addr._base", ONLY(11) },
	{ ROOT_BLOCK_LENGTH, "HeapBlock::Header", "_length", SINCE(21) },
	{ ROOT_FIRST_CLASS, "vmClasses", "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]",
	  SINCE(21) },
	{ ROOT_CLASS_FIELDS, "InstanceKlass", "_fieldinfo_stream", SINCE(21) },
	{ ROOT_CLASS_POOL, "InstanceKlass", "_constants", SINCE(21) },
	{ ROOT_CLASS_INSTANCE_SIZE, "Klass", "_layout_helper", SINCE(21) },
	{ ROOT_REFERENCE_BASE, "CompressedOops", "_narrow_oop._base", ONLY(21) },
	{ ROOT_REFERENCE_BASE, "CompressedOops", "_base", SINCE(25) },
	{ ROOT_REFERENCE_SHIFT, "CompressedOops", "_narrow_oop._shift", ONLY(21) },
	{ ROOT_REFERENCE_SHIFT, "CompressedOops", "_shift", SINCE(25) },
};

static const struct wish field_wishes[] = {
	{ MEMBER(block_used), "HeapBlock::Header", "_used", ALWAYS },
	{ MEMBER(block_size), "HeapBlock", NULL, ALWAYS },
	{ MEMBER(blob_name), "CodeBlob", "_name", ALWAYS },
	{ MEMBER(blob_size), "CodeBlob", "_size", ALWAYS },
	{ MEMBER(blob_frame_words), "CodeBlob", "_frame_size", ALWAYS },
	{ MEMBER(blob_code), "CodeBlob", "_code_offset", UNTIL(8) },
	{ MEMBER(blob_code), "CodeBlob", "_code_begin", FROM_TO(11, 21) },
	{ MEMBER(blob_code), "CodeBlob", "_code_offset", SINCE(25) },
	{ MEMBER(blob_mutable), "CodeBlob", "_mutable_data", SINCE(25) },
	{ MEMBER(nmethod_method), "nmethod", "_method", UNTIL(8) },
	{ MEMBER(nmethod_method), "CompiledMethod", "_method", FROM_TO(11, 21) },
	{ MEMBER(nmethod_method), "nmethod", "_method", SINCE(25) },
	{ MEMBER(nmethod_id), "nmethod", "_compile_id", ALWAYS },
	{ MEMBER(nmethod_entry), "nmethod", "_verified_entry_point", UNTIL(21) },
	{ MEMBER(nmethod_entry), "nmethod", "_verified_entry_offset", SINCE(25) },
	{ MEMBER(nmethod_immutable), "nmethod", "_immutable_data", SINCE(25) },
	{ MEMBER(nmethod_pcs), "nmethod", "_scopes_pcs_offset", ALWAYS },
	{ MEMBER(nmethod_pcs_end), "nmethod", "_dependencies_offset", UNTIL(21) },
	{ MEMBER(nmethod_pcs_end), "nmethod", "_scopes_data_offset", SINCE(25) },
	{ MEMBER(nmethod_scopes), "nmethod", "_scopes_data_offset", UNTIL(8) },
	{ MEMBER(nmethod_scopes), "CompiledMethod", "_scopes_data_begin", FROM_TO(11, 21) },
	{ MEMBER(nmethod_scopes), "nmethod", "_scopes_data_offset", SINCE(25) },
	{ MEMBER(nmethod_metadata), "nmethod", "_metadata_offset", UNTIL(21) },
	{ MEMBER(nmethod_metadata), "CodeBlob", "_relocation_size", SINCE(25) },
	{ MEMBER(pc_size), "PcDesc", NULL, ALWAYS },
	{ MEMBER(pc_offset), "PcDesc", "_pc_offset", ALWAYS },
	{ MEMBER(pc_scope), "PcDesc", "_scope_decode_offset", ALWAYS },
	{ MEMBER(method_const), "Method", "_constMethod", ALWAYS },
	{ MEMBER(const_pool), "ConstMethod", "_constants", ALWAYS },
	{ MEMBER(const_name), "ConstMethod", "_name_index", ALWAYS },
	{ MEMBER(const_size), "ConstMethod", NULL, ALWAYS },
	{ MEMBER(const_words), "ConstMethod", "_constMethod_size", ALWAYS },
	{ MEMBER(const_flags), "ConstMethod", "_flags", UNTIL(17) },
	{ MEMBER(const_flags), "ConstMethod", "_flags._flags", SINCE(21) },
	{ MEMBER(const_code_size), "ConstMethod", "_code_size", ALWAYS },
	{ MEMBER(pool_holder), "ConstantPool", "_pool_holder", ALWAYS },
	{ MEMBER(pool_size), "ConstantPool", NULL, ALWAYS },
	{ MEMBER(class_name), "Klass", "_name", ALWAYS },
	{ MEMBER(source_file), "InstanceKlass", "_source_file_name_index", UNTIL(11) },
	{ MEMBER(source_file), "ConstantPool", "_source_file_name_index", SINCE(17) },
	{ MEMBER(symbol_length), "Symbol", "_length", ALWAYS },
	{ MEMBER(symbol_hash), "Symbol", "_identity_hash", UNTIL(11) },
	{ MEMBER(symbol_body), "Symbol", "_body", ALWAYS },
};

static bool is_due(const struct wish *wish, uint32_t release)
{
	return release >= wish->first && release <= wish->last;
}

static bool fill_roots(const struct vm_fact *facts, uint32_t release, uint64_t *roots)
{
	memset(roots, 0, ROOT_COUNT * sizeof(*roots));
	for (size_t i = 0; i < ARRAY_SIZE(root_wishes); i++) {
		if (!is_due(&root_wishes[i], release))
			continue;
		if (!facts[i].found && root_wishes[i].place < ROOT_FIRST_OPTIONAL)
			return false;
		roots[root_wishes[i].place] = facts[i].value;
	}
	return true;
}

static bool fill_layout(const struct vm_fact *facts, uint32_t release,
			struct hotspot_layout *layout)
{
	*layout = (struct hotspot_layout){ .release = release };
	for (size_t i = 0; i < ARRAY_SIZE(field_wishes); i++) {
		uint32_t value = facts[i].value;

		if (!is_due(&field_wishes[i], release))
			continue;
		if (!facts[i].found || facts[i].value > MAX_FIELD_OFFSET)
			return false;
		memcpy((char *)layout + field_wishes[i].place, &value, sizeof(value));
	}
	/* Later on, it shares a field with a count that changes, just before the length. */
	if (release > 11)
		layout->symbol_hash = layout->symbol_length - 2;
	return layout->pc_size;
}

static struct vm_fact *ask(struct vm_fact *facts, const struct wish *wishes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*facts++ = (struct vm_fact){ .type = wishes[i].type, .field = wishes[i].field };
	return facts;
}

int hotspot_layout__read(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			 struct hotspot_layout *ret_layout, uint64_t ret_roots[ROOT_COUNT],
			 char ret_reason[RUNTIME_TEXT_BYTES])
{
	struct vm_fact facts[ARRAY_SIZE(root_wishes) + ARRAY_SIZE(field_wishes)];
	struct vm_fact *fields = ask(facts, root_wishes, ARRAY_SIZE(root_wishes));

	ask(fields, field_wishes, ARRAY_SIZE(field_wishes));
	vm_structs__read(peek, build, globals, facts, ARRAY_SIZE(facts));

	uint32_t release = peek__number(peek, facts[0].value, 4);

	if (!release)
		return -EINVAL;
	if (facts[1].found)
		release = release == VM_RELEASE_OF_JAVA_8 ? 8 : 7;
	if (release != 8 && release != 11 && release != 17 && release != 21 && release != 25) {
		snprintf(ret_reason, RUNTIME_TEXT_BYTES, "is release %u, not 8, 11, 17, 21 or 25",
			 release);
		return -EINVAL;
	}
	return fill_roots(facts, release, ret_roots) && fill_layout(fields, release, ret_layout)
		       ? 0
		       : -EINVAL;
}
