/* Recognizes HotSpot, and finds a process's code cache and interpreter. */
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/exports.h"
#include "libtrace/runtime/hotspot/chunks.h"
#include "libtrace/runtime/hotspot/edge.h"
#include "libtrace/runtime/hotspot/layout.h"
#include "libtrace/runtime/hotspot/names.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/hotspot/vm_structs.h"

#define MAX_CODELETS 1024
#define MAX_CODELET_BYTES 8192
/* The JVM keeps more than this free for as long as it writes codelets. */
#define MAX_FINAL_SLACK_BYTES 2048
#define MAX_SEGMENT_SHIFT 16

static bool is_file_name(const char *name)
{
	return strcmp(name, "libjvm.so") == 0 || strcmp(name, "libjvm.so (deleted)") == 0;
}

static bool open_file(struct module *module, struct runtime_build *build)
{
	if (!is_file_name(module__describe(module)->name) &&
	    !exports__has(module__elf(module), "gHotSpotVMStructs"))
		return false;
	if (!vm_structs__locate(module__elf(module), build))
		snprintf(build->problem, sizeof(build->problem), "is not HotSpot's");
	return true;
}

/* Memory is reserved for good when the JVM starts, so these never change. */
static int find_heaps(struct peek *peek, const uint64_t *roots, struct hotspot_process *jvm)
{
	uint64_t count = 1, items = roots[ROOT_HEAPS];

	if (jvm->layout.release > 8) {
		uint64_t array = peek__number(peek, roots[ROOT_HEAPS], 8);

		count = peek__number(peek, array + roots[ROOT_ARRAY_LENGTH], 4);
		items = peek__number(peek, array + roots[ROOT_ARRAY_ITEMS], 8);
	}
	if (!count || count > HOTSPOT_MAX_HEAPS)
		return -EINVAL;
	jvm->code.start = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		uint64_t record = peek__number(peek, items + 8 * i, 8);
		uint64_t memory = record + roots[ROOT_HEAP_MEMORY];
		struct hotspot_heap *heap = &jvm->heaps[i];

		heap->code.start = peek__number(peek, memory + roots[ROOT_SPACE_START], 8);
		heap->code.end = peek__number(peek, memory + roots[ROOT_SPACE_END], 8);
		heap->segment_map = peek__number(
			peek, record + roots[ROOT_HEAP_SEGMENT_MAP] + roots[ROOT_SPACE_START], 8);
		heap->segment_shift = peek__number(peek, record + roots[ROOT_HEAP_SHIFT], 4);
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
		size = peek__number(peek, codelet + roots[ROOT_CODELET_SIZE], 4);
		peek__string(peek, peek__number(peek, codelet + roots[ROOT_CODELET_DESCRIPTION], 8),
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
	uint64_t queue = peek__number(peek, roots[ROOT_INTERPRETER], 8);
	uint64_t start = peek__number(peek, queue + roots[ROOT_QUEUE_BUFFER], 8);
	uint64_t room = peek__number(peek, queue + roots[ROOT_QUEUE_LIMIT], 4);
	uint64_t used = peek__number(peek, queue + roots[ROOT_QUEUE_END], 4);

	jvm->call_stub_return = peek__number(peek, roots[ROOT_CALL_STUB_RETURN], 8);
	jvm->interpreter = (struct hotspot_range){ start, start + used };
	if (!start || !jvm->call_stub_return || !used)
		return -EAGAIN;
	/* Once the interpreter is complete, its buffer is trimmed. Release 8 only goes on to stubs.
	 */
	if (jvm->layout.release == 8 ? !peek__number(peek, roots[ROOT_LATER_STUB], 8)
				     : room - used >= MAX_FINAL_SLACK_BYTES)
		return -EAGAIN;
	find_edges(peek, roots, jvm);
	return find_heaps(peek, roots, jvm);
}

/* Release 11 only lists the archive's regions, of which the first three hold the classes. */
static struct hotspot_range find_archive(struct peek *peek, const uint64_t *roots)
{
	uint64_t start = roots[ROOT_ARCHIVE_START], end = roots[ROOT_ARCHIVE_END];

	if (roots[ROOT_REGION_SIZE]) {
		uint64_t info = peek__number(peek, roots[ROOT_ARCHIVE_INFO], 8);

		start = peek__number(peek, info + roots[ROOT_ARCHIVE_HEADER], 8) +
			roots[ROOT_ARCHIVE_REGIONS] + roots[ROOT_REGION_START];
		end = start + 3 * roots[ROOT_REGION_SIZE];
	}
	start = peek__number(peek, start, 8);
	end = peek__number(peek, end, 8);
	return start && start < end ? (struct hotspot_range){ start, end }
				    : (struct hotspot_range){};
}

static int open_process(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			struct runtime_process *process, char ret_reason[RUNTIME_TEXT_BYTES])
{
	struct hotspot_process *jvm = &process->hotspot;
	uint64_t roots[ROOT_COUNT];
	int err = hotspot_layout__read(peek, build, globals, &jvm->layout, roots, ret_reason);

	err = err ?: find_code(peek, roots, jvm);
	if (err)
		return err;
	jvm->archive = find_archive(peek, roots);
	jvm->wants_lines = build->wants_lines;
	hotspot_chunks__find(peek, roots, jvm);
	return 0;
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
