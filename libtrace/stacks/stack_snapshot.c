#include "libtrace/stacks/stack_snapshot.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"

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
};

static bool read_copy(struct walk_source *source, uint64_t address, void *out, size_t size)
{
	const struct stack_snapshot *snapshot = (struct stack_snapshot *)source;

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
	return false;
}

/* Stale words point into files that the walk never enters, so a file is opened only here. */
static const struct code_mapping *find_mapping(struct walk_source *source, uint64_t address)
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

struct stack_snapshot *stack_snapshot__new(const struct stack_message_head *message)
{
	struct stack_snapshot *snapshot = MEM_NEW(struct stack_snapshot);

	snapshot->source = (struct walk_source){
		read_copy, find_mapping, { message->tgid, message->tid, message->address_space, 0 }
	};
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

void stack_snapshot__walk(struct stack_snapshot *snapshot, struct code_maps *maps,
			  const struct stack_config *config, struct unwind_state state,
			  struct raw_stack *stack)
{
	snapshot->maps = maps;
	walk__finish(maps, config, &snapshot->source, &state, stack);
	if (stack->count + snapshot->chain.count > MAX_STACK_WORDS) {
		stack->count = MAX_STACK_WORDS - snapshot->chain.count;
		stack->flags |= STACK_IS_TRUNCATED;
	}
	VEC_FOR_EACH(&snapshot->chain, word)
		raw_stack__push(stack, *word);
}
