#include "libtrace/runtime/v8/frames.h"

#include <stdio.h>
#include <string.h>

#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/v8/code.h"
#include "libtrace/runtime/v8/maglev.h"
#include "libtrace/runtime/v8/text.h"
#include "libtrace/unwind/cursor.h"

#include "bpf/abi/runtime/v8_step.h"

#define MAX_PLACES_BYTES (64 << 10)
#define DOUBT_FORMAT "[%s or inlined]"

/* A function's bytecode, or else its baseline code or trampoline, which lead to that. */
#define SHARED_DATA 8
#define TRAMPOLINE_BYTECODE 8
#define INLINED_CALL_BYTES 16
/* From this release on, an entry in the table of places has a second flag below its distance. */
#define TWO_FLAGS_RELEASE 1400

static enum naming_step read_name(const struct v8_process *v8, uint64_t shared,
				  struct runtime_name *name, void *memory)
{
	struct v8_cursor cursor;
	enum naming_step step = v8__open_name(&v8->layout, shared, &cursor, name, memory);

	for (int i = 0; i < MAX_NAMING_STEPS && step == NAMING_MORE; i++)
		step = v8__copy_more(&cursor, name, memory);
	return step == NAMING_DONE ? NAMING_DONE : NAMING_NATIVE;
}

static bool has_bytecode(const struct v8_process *v8, uint64_t shared, uint64_t bytecode,
			 void *memory)
{
	uint64_t data = v8__field(memory, shared, SHARED_DATA);

	return bytecode & V8_TAG && bytecode != V8_TAG &&
	       (data == bytecode || v8__field(memory, data, v8->code.deoptimization) == bytecode ||
		v8__field(memory, data, TRAMPOLINE_BYTECODE) == bytecode);
}

/*
 * Within a millisecond, another closure can lie where the frame's did. Code lasts far longer, so
 * the function must be the one whose code the frame runs. A builtin's was made at the start.
 */
static bool is_run_by(const struct v8_process *v8, uint64_t shared,
		      const struct stepped_frame *frame, void *memory)
{
	struct v8_code code;

	if (has_bytecode(v8, shared, frame->slots[V8_SLOT_BYTECODE], memory))
		return true;
	if (frame->is_anonymous)
		return v8_code__find(v8, frame->address, &code, memory) && code.owner == shared;

	uint32_t type = v8__type(memory, v8__field(memory, shared, v8->layout.shared_script));

	return type != v8->layout.script_type && type != V8_TYPE_UNREADABLE;
}

enum naming_step v8__copy_name(struct peek *peek, const struct runtime_process *process,
			       const struct stepped_frame *frame, struct runtime_name *name)
{
	struct job_memory memory = { .peek = *peek };
	__u64 shared = 0;
	enum naming_step step = v8__find_function(&process->v8, frame, &shared, &memory);

	if (step == NAMING_MORE)
		step = is_run_by(&process->v8, shared, frame, &memory)
			       ? read_name(&process->v8, shared, name, &memory)
			       : NAMING_NATIVE;
	*peek = memory.peek;
	return step;
}

/* The place of the last entry at or before an offset, or 0. Entries hold differences. */
static uint64_t find_place(const struct v8_process *v8, uint64_t table, uint64_t offset,
			   void *memory)
{
	uint8_t copy[MAX_PLACES_BYTES];
	struct cursor bytes = { .bytes = copy, .size = v8_array__length(memory, table) };
	uint64_t place = 0, distance = 0; /* from one byte before the code */

	if (bytes.size > sizeof(copy) ||
	    !runtime_read(memory, table - V8_TAG + V8_ARRAY_ITEMS, copy, bytes.size))
		return 0;
	while (bytes.size && !bytes.failed) {
		distance += cursor__uleb(&bytes) >> (v8->code.release >= TWO_FLAGS_RELEASE ? 2 : 1);
		if (distance > offset + 1)
			break;

		uint64_t zigzag = cursor__uleb(&bytes);

		place += zigzag >> 1 ^ -(zigzag & 1);
	}
	return bytes.failed ? 0 : place;
}

/* The inlined call that a place lies in, counted from 1. Each has a place, and a function. */
static uint32_t place__call(uint64_t place)
{
	return (uint16_t)(place >> 31);
}

static bool add_name(const struct v8_process *v8, uint64_t shared, struct jit_names *names,
		     void *memory)
{
	struct runtime_name name;

	if (sizeof(names->text) - names->size < RUNTIME_TEXT_BYTES ||
	    read_name(v8, shared, &name, memory) != NAMING_DONE)
		return false;
	v8__format_name(&name, names->text + names->size);
	names->size += strlen(names->text + names->size) + 1;
	names->count++;
	return true;
}

static bool add_calls(const struct v8_process *v8, const struct v8_code *code, uint64_t place,
		      struct jit_names *names, void *memory)
{
	uint64_t literals = v8_array__item(memory, code->data, v8->code.literals_index);
	uint64_t calls = v8_array__item(memory, code->data, v8->code.inlinings_index);

	for (int depth = 0; place__call(place); depth++) {
		uint64_t at = (place__call(place) - 1ULL) * INLINED_CALL_BYTES;
		struct {
			uint64_t place;
			int32_t literal; /* negative for the code's own function */
		} call;

		if (depth == V8_MAX_INLINED_DEPTH ||
		    at + sizeof(call) > v8_array__length(memory, calls) ||
		    !runtime_read(memory, calls - V8_TAG + V8_ARRAY_ITEMS + at, &call,
				  sizeof(call)))
			return false;

		uint64_t shared = call.literal < 0 ? code->owner
						   : v8_array__item(memory, literals, call.literal);

		if (!add_name(v8, shared, names, memory))
			return false;
		place = call.place;
	}
	return add_name(v8, code->owner, names, memory);
}

/* The function alone would pass for the one that ran, so a frame says that it may not be. */
static bool add_doubt(const struct v8_process *v8, const struct v8_code *code,
		      struct jit_names *names, void *memory)
{
	uint64_t calls = v8_array__item(memory, code->data, v8->code.inlinings_index);
	struct runtime_name name;
	char owner[RUNTIME_TEXT_BYTES];

	if (!v8_array__length(memory, calls) ||
	    sizeof(names->text) - names->size < sizeof(owner) + sizeof(DOUBT_FORMAT) ||
	    read_name(v8, code->owner, &name, memory) != NAMING_DONE)
		return false;
	v8__format_name(&name, owner);
	names->size += sprintf(names->text + names->size, DOUBT_FORMAT, owner) + 1;
	names->count++;
	return add_name(v8, code->owner, names, memory);
}

static bool add_maglev_calls(const struct v8_process *v8, const struct v8_code *code,
			     uint64_t address, struct jit_names *names, void *memory)
{
	uint32_t indexes[V8_MAX_INLINED_DEPTH], count = 0;

	if (v8->code.release == V8_MAGLEV_RELEASE)
		count = v8_maglev__find_functions(code, address + 1, indexes, memory);
	if (count < 2)
		return !count && add_doubt(v8, code, names, memory);

	uint64_t literals = v8_array__item(memory, code->data, v8->code.literals_index);

	while (count--) {
		if (!add_name(v8, v8_array__item(memory, literals, indexes[count]), names, memory))
			return false;
	}
	return true;
}

static bool add_inlined(const struct v8_process *v8, uint64_t address, struct jit_names *names,
			void *memory)
{
	struct v8_code code;

	if (!v8_code__find(v8, address, &code, memory))
		return false;
	if (v8__field(memory, code.places, V8_ARRAY_LENGTH) == 0)
		return add_maglev_calls(v8, &code, address, names, memory);

	uint64_t place = find_place(v8, code.places, address - code.start, memory);

	return place__call(place) && add_calls(v8, &code, place, names, memory);
}

void v8__name_inlined(struct peek *peek, const struct runtime_process *process,
		      const struct jit_frame *frame, struct jit_names *names)
{
	struct job_memory memory = { .peek = *peek };
	uint32_t count = names->count, size = names->size;

	if (!add_inlined(&process->v8, frame->address, names, &memory)) {
		names->count = count;
		names->size = size;
	}
	*peek = memory.peek;
}
