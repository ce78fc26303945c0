#include "libtrace/stacks/stack_snapshot.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/guard/remote.h"

#define MIN_HOLE_BYTES (16 << 10)

struct snapshot_mapping {
	struct code_mapping mapping;
	struct file_key file;
	uint32_t mount_ns;
	char *path;
};

struct stack_snapshot {
	struct walk_source source;
	struct stack_message_head *origin;
	struct code_maps *maps;
	VEC(struct snapshot_mapping) mappings;
	VEC(struct memory_message) blocks; /* by address */
	VEC(uint64_t) chain;
	struct remote remote;
	volatile struct stack_holes *holes;
	uint64_t missed_address; /* of the last read, if that failed */
};

static bool read_copy(struct walk_source *source, uint64_t address, void *out, size_t size)
{
	struct stack_snapshot *snapshot = (struct stack_snapshot *)source;

	snapshot->missed_address = 0;
	VEC_FOR_EACH(&snapshot->blocks, block) {
		uint64_t offset = address - block->address;

		if (offset >= sizeof(block->words))
			continue;

		size_t part = MIN(size, sizeof(block->words) - offset);

		out = mempcpy(out, (const char *)block->words + offset, part);
		address += part;
		size -= part;
		if (!size)
			return true;
	}
	snapshot->missed_address = address;
	return false;
}

static bool read_code(struct walk_source *source, uint64_t address, void *out, size_t size)
{
	return remote__read(&((struct stack_snapshot *)source)->remote, address, out, size);
}

/* Stale words point into files that the walk never enters, so a file is opened only here. */
static struct code_mapping *find_mapping(struct walk_source *source, uint64_t address)
{
	struct stack_snapshot *snapshot = (struct stack_snapshot *)source;

	VEC_FOR_EACH(&snapshot->mappings, entry) {
		struct code_mapping *mapping = &entry->mapping;

		if (address < mapping->start || address >= mapping->end)
			continue;
		if (mapping->module != MODULE_UNKNOWN)
			return mapping;

		struct mapped_file file = {
			.tgid = snapshot->origin->tgid,
			.tid = snapshot->origin->tid,
			.start = mapping->start,
			.end = mapping->end,
			.device = makedev(entry->file.major, entry->file.minor),
			.inode = entry->file.inode,
			.size = entry->file.size,
			.mtime_ns = entry->file.mtime_ns,
			.mount_ns = entry->mount_ns,
			.path = entry->path,
		};

		mapping->module = code_maps__number(snapshot->maps, &file, &entry->file);
		return mapping;
	}
	return NULL;
}

struct stack_snapshot *stack_snapshot__new(const struct stack_message_head *message,
					   volatile struct stack_holes *holes)
{
	struct stack_snapshot *snapshot = MEM_NEW(struct stack_snapshot);

	snapshot->source = (struct walk_source){
		.read = read_copy,
		.read_code = read_code,
		.find = find_mapping,
		.thread = { message->tgid, message->tid, message->address_space, 0 },
	};
	snapshot->holes = holes;
	snapshot->remote.tid = message->tid;
	snapshot->origin = mem__copy(message, sizeof(*message) + message->count * sizeof(uint64_t));
	return snapshot;
}

void stack_snapshot__free(struct stack_snapshot *snapshot)
{
	if (!snapshot)
		return;
	VEC_FOR_EACH(&snapshot->mappings, entry)
		free(entry->path);
	VEC_DONE(&snapshot->mappings);
	VEC_DONE(&snapshot->blocks);
	VEC_DONE(&snapshot->chain);
	free(snapshot->origin);
	free(snapshot);
}

const struct stack_message_head *stack_snapshot__origin(const struct stack_snapshot *snapshot)
{
	return snapshot->origin;
}

/* The parts come last first, each with a terminator whose place a slash takes. */
static char *join_path(const char *parts, size_t size)
{
	char *path = mem__alloc(size + 1, 1), *end = path + size;

	for (const char *part = parts; part < parts + size;) {
		size_t length = strnlen(part, parts + size - part - 1);

		end = memcpy(end - length, part, length);
		*--end = '/';
		part += length + 1;
	}
	return path;
}

void stack_snapshot__add_mapping(struct stack_snapshot *snapshot,
				 const struct mapping_message *message)
{
	VEC_PUSH(&snapshot->mappings,
		 (struct snapshot_mapping){ message->mapping, message->file, message->mount_ns,
					    join_path(message->path, message->path_size) });
}

void stack_snapshot__add_memory(struct stack_snapshot *snapshot,
				const struct memory_message *message)
{
	VEC_PUSH(&snapshot->blocks, *message);
}

void stack_snapshot__add_chain(struct stack_snapshot *snapshot,
			       const struct stack_message_head *message)
{
	for (uint32_t i = 0; i < message->count; i++)
		VEC_PUSH(&snapshot->chain, ((const uint64_t *)(message + 1))[i]);
}

/* BPF matches a hole by its start, so that is cleared first and set last. */
static void set_hole(volatile struct stack_hole *hole, struct stack_hole value)
{
	hole->start = 0;
	hole->end = value.end;
	__atomic_store_n(&hole->start, value.start, __ATOMIC_RELEASE);
}

/* For a walk that stands in the frame at `sp`, and lacked the word that leads out of it. */
static void revise_holes(struct stack_snapshot *snapshot, uint64_t sp, uint64_t frame_word)
{
	static size_t added;
	volatile struct stack_hole *holes = snapshot->holes->holes;
	uint64_t missed = snapshot->missed_address, block_mask = ~(SNAPSHOT_BLOCK_BYTES - 1);
	/* Saved registers lie at either end of a frame. */
	struct stack_hole hole = { (sp & block_mask) + 2 * SNAPSHOT_BLOCK_BYTES,
				   (missed & block_mask) - SNAPSHOT_BLOCK_BYTES };
	bool is_large = missed > sp + MIN_HOLE_BYTES &&
			code_maps__rule(snapshot->maps, frame_word).kind == UNWIND_KIND_OFFSET;
	volatile struct stack_hole *vacant = NULL;

	for (size_t i = 0; i < SNAPSHOT_HOLES; i++) {
		if (is_large && holes[i].start == hole.start && holes[i].end == hole.end)
			return;
		if (holes[i].start <= missed && holes[i].end > (is_large ? sp : missed))
			set_hole(&holes[i], (struct stack_hole){});
		if (!holes[i].start)
			vacant = &holes[i];
	}
	if (is_large)
		set_hole(vacant ?: &holes[added++ % SNAPSHOT_HOLES], hole);
}

void stack_snapshot__walk(struct stack_snapshot *snapshot, struct code_maps *maps,
			  const struct stack_config *config, struct unwind_state state,
			  struct raw_stack *stack)
{
	snapshot->maps = maps;
	walk__finish(maps, config, &snapshot->source, &state, stack);
	if (stack->flags & STACK_IS_TRUNCATED && stack->count && snapshot->missed_address)
		revise_holes(snapshot, state.sp, stack->words[stack->count - 1]);
	if (stack->count + snapshot->chain.count > MAX_STACK_WORDS) {
		stack->count = MAX_STACK_WORDS - snapshot->chain.count;
		stack->flags |= STACK_IS_TRUNCATED;
	}
	VEC_FOR_EACH(&snapshot->chain, word)
		raw_stack__push(stack, *word);
}
