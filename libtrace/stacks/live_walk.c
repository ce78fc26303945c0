#include "libtrace/stacks/live_walk.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/guard/remote.h"

struct live_walker {
	struct walk_source source;
	struct code_maps *maps;
	const struct stack_config *config;
	uint32_t tgid;
	struct procmaps procmaps;
	struct code_mapping *mappings; /* one for each of procmaps', filled in on first use */
	struct remote remote;
};

static bool read_process(struct walk_source *source, uint64_t address, void *out, size_t size)
{
	return remote__read(&((struct live_walker *)source)->remote, address, out, size);
}

static uint32_t number_mapping(struct live_walker *walker, const struct procmap *map)
{
	struct mapped_file file = {
		.tgid = walker->tgid,
		.tid = walker->remote.tid,
		.start = map->start,
		.end = map->end,
		.device = map->device,
		.inode = map->inode,
		.path = map->path,
	};

	if (map->inode)
		return code_maps__number(walker->maps, &file, NULL);
	return strcmp(map->path, "[vdso]") == 0 ? MODULE_VDSO : MODULE_ANONYMOUS;
}

static struct code_mapping *find_mapping(struct walk_source *source, uint64_t address)
{
	struct live_walker *walker = (struct live_walker *)source;
	const struct procmap *map = procmaps__find(&walker->procmaps, address);

	if (!map)
		return NULL;

	struct code_mapping *mapping = &walker->mappings[map - walker->procmaps.mappings.items];

	if (mapping->module == MODULE_UNKNOWN)
		*mapping =
			(struct code_mapping){ map->start, map->end, map->inode ? map->offset : 0,
					       number_mapping(walker, map), true };
	return mapping;
}

struct live_walker *live_walker__new(struct code_maps *maps, const struct stack_config *config)
{
	struct live_walker *walker = MEM_NEW(struct live_walker);

	walker->source = (struct walk_source){ .read = read_process,
					       .read_code = read_process,
					       .find = find_mapping };
	walker->maps = maps;
	walker->config = config;
	return walker;
}

static void leave_process(struct live_walker *walker)
{
	procmaps__done(&walker->procmaps);
	free(TAKE_PTR(walker->mappings));
}

void live_walker__free(struct live_walker *walker)
{
	if (!walker)
		return;
	leave_process(walker);
	free(walker);
}

/* An interpreter is among the mappings that this or an earlier walk has entered. */
static void add_chain(struct live_walker *walker, struct raw_stack *stack)
{
	struct stack_words words = raw_stack__lend(stack);

	for (size_t i = 0; i < walker->procmaps.mappings.count && !walker->remote.err; i++) {
		enum walk_end end =
			runtimes__walk_chain(code_maps__runtimes(walker->maps),
					     &walker->source.thread, &walker->mappings[i], &words);

		if (end != WALK_MORE) {
			code_maps__count_walk(walker->maps, end);
			break;
		}
	}
	raw_stack__take_back(stack, &words);
}

int live_walker__walk(struct live_walker *walker, const struct runtime_thread *thread,
		      const struct user_regs *regs, struct raw_stack *stack)
{
	uint32_t tgid = thread->tgid, tid = thread->tid;
	struct unwind_state state;

	*stack = (struct raw_stack){ .flags = STACK_IS_TRUNCATED };
	if (!tid || !user_regs__is_native(regs))
		return 0;
	walker->source.thread = *thread;
	walker->remote.tid = tid;
	remote__forget(&walker->remote);
	if (tgid != walker->tgid)
		walker->remote.err = 0;
	/* The thread that we asked before may have just exited. */
	if (tgid != walker->tgid || !walker->procmaps.mappings.count) {
		leave_process(walker);
		walker->tgid = tgid;
		remote__read_maps(&walker->remote, &walker->procmaps);
		walker->mappings =
			mem__alloc(walker->procmaps.mappings.count, sizeof(*walker->mappings));
	}
	unwind_state__start(&state, regs);
	walk__finish(walker->maps, walker->config, &walker->source, &state, stack);
	add_chain(walker, stack);
	return walker->remote.err;
}
