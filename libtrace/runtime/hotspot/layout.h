/* Asks a running JVM where it keeps things, by the names that its release has for them. */
#pragma once

#include "libtrace/runtime/runtime.h"

/* Addresses and offsets that lead to the code and the classes. BPF needs none of them. */
enum hotspot_root {
	ROOT_RELEASE,
	ROOT_HEAPS,
	ROOT_ARRAY_LENGTH,
	ROOT_ARRAY_ITEMS,
	ROOT_HEAP_MEMORY,
	ROOT_HEAP_SEGMENT_MAP,
	ROOT_HEAP_SHIFT,
	ROOT_SPACE_START,
	ROOT_SPACE_END,
	ROOT_INTERPRETER,
	ROOT_QUEUE_BUFFER,
	ROOT_QUEUE_END,
	ROOT_QUEUE_LIMIT,
	ROOT_CODELET_SIZE,
	ROOT_CODELET_DESCRIPTION,
	ROOT_CALL_STUB_RETURN,
	ROOT_LATER_STUB,
	/* Without these, only some stacks are cut short. */
	ROOT_FIRST_OPTIONAL,
	ROOT_ARCHIVE_START = ROOT_FIRST_OPTIONAL,
	ROOT_ARCHIVE_END,
	ROOT_ARCHIVE_INFO,
	ROOT_ARCHIVE_HEADER,
	ROOT_ARCHIVE_REGIONS,
	ROOT_REGION_SIZE,
	ROOT_REGION_START,
	ROOT_BLOCK_LENGTH,
	ROOT_FIRST_CLASS,
	ROOT_CLASS_FIELDS,
	ROOT_CLASS_POOL,
	ROOT_CLASS_INSTANCE_SIZE,
	ROOT_REFERENCE_BASE,
	ROOT_REFERENCE_SHIFT,
	ROOT_COUNT,
};

/* Returns 0 or -EINVAL, and may then give a reason. A root that the release lacks is 0. */
int hotspot_layout__read(struct peek *peek, const struct runtime_build *build, uint64_t globals,
			 struct hotspot_layout *ret_layout, uint64_t ret_roots[ROOT_COUNT],
			 char ret_reason[RUNTIME_TEXT_BYTES]);
