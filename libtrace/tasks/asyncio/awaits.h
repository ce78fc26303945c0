/* Reads what one asyncio task awaits: its coroutines, from the outermost. Under guard__call(). */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/runtime/peek.h"
#include "libtrace/tasks/asyncio/layout.h"

#define MAX_AWAITS 256
#define TYPE_NAME_BYTES 48

struct python_object {
	uint64_t address;
	size_t size; /* that could be read; the rest is zeroes */
	char bytes[ASYNCIO_OBJECT_BYTES];
};

struct python_type {
	enum {
		TYPE_OTHER,
		TYPE_COROUTINE,
		TYPE_WRAPPER
	} role;
	char name[TYPE_NAME_BYTES];
};

struct await_reader {
	struct peek peek;
	struct asyncio_layout layout;
	struct table types; /* by address; good for one sample */
};
#define AWAIT_READER_TYPES TABLE_OF(uint64_t, struct python_type)

struct await_point {
	uint64_t code, instruction;
};

struct awaits {
	char awaited[TYPE_NAME_BYTES]; /* the future's class, or "" if the task could run */
	bool is_truncated;
	uint32_t count;
	struct await_point points[MAX_AWAITS];
};

bool python_object__read(struct python_object *object, struct peek *peek, uint64_t address);
uint64_t python_object__word(const struct python_object *object, uint32_t offset);

/* False if the task is running, or is over. It may read the task again. */
bool awaits__read(struct await_reader *reader, struct python_object *task, struct awaits *awaits);
