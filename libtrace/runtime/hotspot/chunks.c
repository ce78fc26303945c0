#include "libtrace/runtime/hotspot/chunks.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/runtime/hotspot/stream.h"
#include "libtrace/runtime/job_memory.h"

/* The JVM has an array of the classes that it needs itself. */
#define MAX_OWN_CLASSES 256
#define MAX_FIELD_BYTES 512
#define MAX_BLOBS_TO_STUBS 32
#define MAX_STUB_BYTES 16384
#define MAX_REFERENCE_SHIFT 8
/* Each of these flags of a field adds a number to its record: a value, a signature, a group. */
#define FIELD_FLAGS_WITH_NUMBER 0x15

struct search {
	struct peek *peek;
	const uint64_t *roots;
	const struct hotspot_layout *layout;
};

static bool is_symbol(const struct search *search, uint64_t symbol, const char *name)
{
	size_t length = strlen(name);
	char text[64];

	return peek__number(search->peek, symbol + search->layout->symbol_length, 2) == length &&
	       peek__read(search->peek, symbol + search->layout->symbol_body, text, length) &&
	       memcmp(text, name, length) == 0;
}

static uint64_t find_class(const struct search *search, const char *name)
{
	uint64_t classes[MAX_OWN_CLASSES];

	if (!peek__read(search->peek, search->roots[ROOT_FIRST_CLASS], classes, sizeof(classes)))
		return 0;
	for (size_t i = 0; i < MAX_OWN_CLASSES; i++) {
		if (is_symbol(
			    search,
			    peek__number(search->peek, classes[i] + search->layout->class_name, 8),
			    name))
			return classes[i];
	}
	return 0;
}

/* Where a field lies depends on the JVM's options. Returns 0 if the class has none of that name. */
static uint32_t find_field(const struct search *search, uint64_t class, const char *name)
{
	struct peek *peek = search->peek;
	uint64_t array = peek__number(peek, class + search->roots[ROOT_CLASS_FIELDS], 8);
	uint64_t symbols = peek__number(peek, class + search->roots[ROOT_CLASS_POOL], 8) +
			   search->layout->pool_size;
	uint64_t size = peek__number(peek, array, 4);
	uint8_t bytes[MAX_FIELD_BYTES];
	struct hotspot_stream stream = { bytes, MIN(size, sizeof(bytes)), search->layout->release,
					 false };

	if (!peek__read(peek, array + 4, bytes, stream.size))
		return 0;

	uint32_t declared = hotspot_stream__number(&stream);

	hotspot_stream__number(&stream); /* how many the JVM has added */
	for (; declared && !stream.is_spent; declared--) {
		enum {
			NAME,
			SIGNATURE,
			OFFSET,
			ACCESS,
			FLAGS,
			COUNT
		};
		uint32_t field[COUNT];

		for (size_t i = 0; i < COUNT; i++)
			field[i] = hotspot_stream__number(&stream);
		for (int i = __builtin_popcount(field[FLAGS] & FIELD_FLAGS_WITH_NUMBER); i; i--)
			hotspot_stream__number(&stream);
		if (is_symbol(search, peek__number(peek, symbols + 8ULL * field[NAME], 8), name))
			return field[OFFSET];
	}
	return 0;
}

static bool find_fields(const struct search *search, struct hotspot_chunks *chunks)
{
	uint64_t continuation = find_class(search, "jdk/internal/vm/Continuation");
	uint64_t chunk = find_class(search, "jdk/internal/vm/StackChunk");

	chunks->continuation_tail = find_field(search, continuation, "tail");
	/* The two are neighbours. */
	chunks->is_compressed =
		chunks->continuation_tail - find_field(search, continuation, "child") == 4;
	chunks->reference_base = peek__number(search->peek, search->roots[ROOT_REFERENCE_BASE], 8);
	chunks->reference_shift =
		peek__number(search->peek, search->roots[ROOT_REFERENCE_SHIFT], 4);
	chunks->parent = find_field(search, chunk, "parent");
	chunks->top = find_field(search, chunk, "sp");
	chunks->arguments = find_field(search, chunk, "argsize");
	chunks->bottom = find_field(search, chunk, chunks->arguments ? "size" : "bottom");
	chunks->stack =
		peek__number(search->peek, chunk + search->roots[ROOT_CLASS_INSTANCE_SIZE], 4) &
		~7U;
	return chunks->continuation_tail && chunks->parent && chunks->top && chunks->bottom &&
	       chunks->stack && chunks->reference_shift <= MAX_REFERENCE_SHIFT;
}

/* The stubs that bring frames back. Their blob is made soon after that of the call stub. */
static struct hotspot_range find_stubs(const struct search *search,
				       const struct hotspot_process *jvm)
{
	struct job_memory memory = { .peek = *search->peek };
	const struct hotspot_layout *layout = search->layout;
	uint64_t blob = hotspot__find_blob(jvm, jvm->call_stub_return, &memory);
	char name[64];

	for (int i = 0; blob && i < MAX_BLOBS_TO_STUBS; i++) {
		uint64_t length = blob - layout->block_size + search->roots[ROOT_BLOCK_LENGTH];

		peek__string(search->peek, peek__number(search->peek, blob + layout->blob_name, 8),
			     name, sizeof(name));
		if (strstr(name, "(continuation"))
			return (struct hotspot_range){
				hotspot__code_start(layout, blob, &memory),
				blob + peek__number(search->peek, blob + layout->blob_size, 4)
			};
		blob += peek__number(search->peek, length, 4) << jvm->heaps->segment_shift;
	}
	return (struct hotspot_range){};
}

/* The barrier is the first of them that starts by loading the stack pointer from the thread's
 * record. */
static bool find_barrier(struct peek *peek, struct hotspot_chunks *chunks)
{
	uint8_t code[MAX_STUB_BYTES];
	size_t size = MIN(chunks->stubs.end - chunks->stubs.start, sizeof(code));

	if (!peek__read(peek, chunks->stubs.start, code, size))
		return false;
	for (size_t at = 0; at + sizeof(uint64_t) <= size; at += ARCH_X86_64 ? 1 : 4) {
		uint64_t next;

		memcpy(&next, code + at, sizeof(next));
		/* mov N(%r15), %rsp; or ldr x8, [x28, #N]; mov sp, x8 */
		if (ARCH_X86_64 ? (next & 0xffff0000ffffff) != 0xa78b49
				: (next & 0xffffffffffc003ff) != 0x9100011ff9400388)
			continue;
		chunks->barrier = chunks->stubs.start + at;
		chunks->thread_entry =
			ARCH_X86_64 ? (uint16_t)(next >> 24) : 8 * (next >> 10 & 0xfff);
		return true;
	}
	return false;
}

void hotspot_chunks__find(struct peek *peek, const uint64_t roots[ROOT_COUNT],
			  struct hotspot_process *jvm)
{
	const struct search search = { peek, roots, &jvm->layout };
	struct hotspot_chunks chunks = {};

	if (!roots[ROOT_FIRST_CLASS] || !find_fields(&search, &chunks))
		return;
	chunks.stubs = find_stubs(&search, jvm);
	if (find_barrier(peek, &chunks))
		jvm->chunks = chunks;
}
