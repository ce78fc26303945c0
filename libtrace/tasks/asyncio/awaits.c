#include "libtrace/tasks/asyncio/awaits.h"

#include <string.h>
#include <sys/uio.h>

#include "libtrace/base/macros.h"

#define WORD sizeof(uint64_t)
#define OBJECT_TYPE 8
/* A future's loop, or what a wrapper wraps. */
#define OBJECT_FIRST_FIELD 16
#define REFERENCE_TAGS 7ULL
#define FUTURE_CANCELLED 1
#define FUTURE_FINISHED 2
#define MAX_ATTEMPTS 3

enum {
	FRAME_CREATED = -3,
	FRAME_SUSPENDED,
	FRAME_AWAITING,
	FRAME_EXECUTING,
};

enum outcome {
	WAITS,
	DOES_NOT_WAIT,
	HAS_MOVED, /* while it was being read */
};

static struct iovec far_range(uint64_t address, size_t size)
{
	return (struct iovec){ (void *)address, size }; // NOLINT(performance-no-int-to-ptr)
}

/* One read for all of its fields, though the object may end sooner, and its mapping too. */
bool python_object__read(struct python_object *object, struct peek *peek, uint64_t address)
{
	struct iovec local = { object->bytes, sizeof(object->bytes) };
	struct iovec far = far_range(address, sizeof(object->bytes));
	ssize_t size = process_vm_readv((pid_t)peek->tid, &local, 1, &far, 1, 0);

	object->address = address;
	object->size = MAX(size, 0);
	memset(object->bytes + object->size, 0, sizeof(object->bytes) - object->size);
	return size > 0;
}

uint64_t python_object__word(const struct python_object *object, uint32_t offset)
{
	uint64_t word;

	memcpy(&word, object->bytes + offset, sizeof(word));
	return word;
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(name, *names) != 0)
		names++;
	return *names;
}

static const struct python_type *type_of(struct await_reader *reader,
					 const struct python_object *object)
{
	static const char *const coroutines[] = { "coroutine", "generator", "async_generator",
						  NULL };
	static const char *const wrappers[] = { "coroutine_wrapper", "async_generator_asend",
						"async_generator_athrow", "anext_awaitable", NULL };
	uint64_t address = python_object__word(object, OBJECT_TYPE);
	bool is_new;
	struct python_type *type = table__insert(&reader->types, &address, &is_new);

	if (!is_new)
		return type;
	peek__string(&reader->peek,
		     peek__number(&reader->peek, address + reader->layout.type_name, WORD),
		     type->name, sizeof(type->name));
	type->role = is_among(type->name, coroutines) ? TYPE_COROUTINE
		     : is_among(type->name, wrappers) ? TYPE_WRAPPER
						      : TYPE_OTHER;
	return type;
}

/* A task whose future is done waits only for its turn in the event loop. */
static bool read_awaited(struct await_reader *reader, const struct python_object *task,
			 struct awaits *awaits)
{
	uint64_t address = python_object__word(task, reader->layout.task_waiter);
	struct python_object future;

	awaits->awaited[0] = '\0';
	if (!address || !python_object__read(&future, &reader->peek, address))
		return !address;

	const char *name = type_of(reader, &future)->name, *dot = strrchr(name, '.');
	uint32_t state = python_object__word(&future, reader->layout.future_state);
	/* A class that only acts like a future has neither field. */
	bool is_native = python_object__word(&future, OBJECT_FIRST_FIELD) ==
			 python_object__word(task, OBJECT_FIRST_FIELD);

	if (!is_native || (state != FUTURE_CANCELLED && state != FUTURE_FINISHED))
		snprintf(awaits->awaited, sizeof(awaits->awaited), "%s", dot ? dot + 1 : name);
	return name[0];
}

/* What a suspended coroutine awaits is on top of its stack. */
static uint64_t awaited_by(struct await_reader *reader, const struct python_object *coroutine)
{
	uint64_t top = python_object__word(coroutine, reader->layout.coroutine_top) - WORD;
	uint64_t offset = top - coroutine->address;

	return (offset <= ASYNCIO_OBJECT_BYTES - WORD ? python_object__word(coroutine, offset)
						      : peek__number(&reader->peek, top, WORD)) &
	       ~REFERENCE_TAGS;
}

static bool have_stayed(struct await_reader *reader, const struct awaits *awaits,
			const struct iovec *instructions)
{
	uint64_t now[MAX_AWAITS];
	struct iovec local = { now, awaits->count * WORD };

	if (process_vm_readv((pid_t)reader->peek.tid, &local, 1, instructions, awaits->count, 0) !=
	    (ssize_t)local.iov_len)
		return false;
	for (uint32_t i = 0; i < awaits->count; i++) {
		if (now[i] != awaits->points[i].instruction)
			return false;
	}
	return true;
}

static enum outcome follow(struct await_reader *reader, const struct python_object *task,
			   struct awaits *awaits)
{
	const struct asyncio_layout *layout = &reader->layout;
	uint64_t address = python_object__word(task, layout->task_coroutine);
	struct iovec instructions[MAX_AWAITS];
	struct python_object object;

	awaits->count = 0;
	if (!address)
		return DOES_NOT_WAIT;
	if (!read_awaited(reader, task, awaits))
		return HAS_MOVED;
	for (int step = 0; address && step < MAX_AWAITS; step++) {
		if (!python_object__read(&object, &reader->peek, address))
			return HAS_MOVED;

		const struct python_type *type = type_of(reader, &object);
		int state = (int)(int8_t)object.bytes[layout->coroutine_state];

		address = type->role == TYPE_WRAPPER
				  ? python_object__word(&object, OBJECT_FIRST_FIELD)
				  : 0;
		if (type->role != TYPE_COROUTINE)
			continue;
		if (state < FRAME_CREATED || state >= FRAME_EXECUTING)
			return awaits->count ? HAS_MOVED : DOES_NOT_WAIT;
		instructions[awaits->count] =
			far_range(object.address + layout->coroutine_instruction, WORD);
		awaits->points[awaits->count++] = (struct await_point){
			python_object__word(&object, layout->coroutine_code) & ~REFERENCE_TAGS,
			python_object__word(&object, layout->coroutine_instruction)
		};
		address = state == FRAME_AWAITING ? awaited_by(reader, &object) : 0;
	}
	/* A compiled coroutine, such as Cython's, has no frame. */
	awaits->is_truncated = address || !awaits->count;
	return have_stayed(reader, awaits, instructions) ? WAITS : HAS_MOVED;
}

bool awaits__read(struct await_reader *reader, struct python_object *task, struct awaits *awaits)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		enum outcome outcome = follow(reader, task, awaits);

		if (outcome != HAS_MOVED)
			return outcome == WAITS;
		/* A task that is over has left its list. */
		if (!python_object__read(task, &reader->peek, task->address) ||
		    !python_object__word(task, reader->layout.task_node))
			break;
	}
	/* One that moves so often is running. */
	return false;
}
